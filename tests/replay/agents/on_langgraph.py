import asyncio

from errand import STREAM, question, weather
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

model = ChatOpenAI(model="gpt-4.1", streaming=STREAM).bind_tools([weather])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([weather]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
agent, state = graph.compile(), {"messages": [("user", question())]}
messages = (asyncio.run(agent.ainvoke(state)) if STREAM else agent.invoke(state))["messages"]
print(messages[0].id, messages[0].content, messages[-1].content)
