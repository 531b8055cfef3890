import asyncio

from common import QUESTION, STREAM, instrument, weather
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

instrument("langchain", "LangChainInstrumentor")
model = ChatOpenAI(model="gpt-4.1", streaming=STREAM, stream_usage=True).bind_tools([weather])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([weather]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
agent, state = graph.compile(), {"messages": [("user", QUESTION)]}
print((asyncio.run(agent.ainvoke(state)) if STREAM else agent.invoke(state))["messages"][-1].content)
