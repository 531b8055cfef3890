"""Attribute names: OpenTelemetry's where one exists, otherwise ours. docs/attributes.md gives their meaning."""

SERVICE = "service.name"
RELEASE = "service.version"
ENVIRONMENT = "deployment.environment.name"
# The environment of an experiment's attempts and of live replays, which stay out of the metrics.
EXPERIMENT_ENVIRONMENT = "experiment"
USER = "user.id"
SESSION = "gen_ai.conversation.id"

OPERATION = "gen_ai.operation.name"
AGENT_NAME = "gen_ai.agent.name"
WORKFLOW_NAME = "gen_ai.workflow.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TTFT_SECONDS = "gen_ai.response.time_to_first_chunk"
TTFB_SECONDS = "spanbook.response.time_to_first_byte"
GENERATION_SECONDS = "spanbook.response.generation_time"
COMPACTED = "gen_ai.conversation.compacted"
ROUTE = "server.address"
HTTP_STATUS = "http.response.status_code"
STREAM = "gen_ai.request.stream"
CUT_SHORT = "spanbook.response.cut_short"
# The end of the path of a request that looks like a model call, in an API that is not understood.
UNRECOGNISED = "spanbook.request.unrecognised"
MCP_METHOD = "mcp.method.name"
# The method of a tool call, and the error type of one that ran and reported a failure.
MCP_TOOL_CALL, MCP_TOOL_ERROR = "tools/call", "tool_error"
EXIT_CODE = "process.exit.code"

# Input includes both cache counts, and output includes reasoning.
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
TOTAL_TOKENS = "gen_ai.usage.total_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
CACHE_WRITE_1H_TOKENS = "spanbook.usage.cache_write_1h_tokens"
WEB_SEARCHES = "spanbook.usage.web_searches"
RAW_USAGE = "spanbook.usage.raw"
REPORTED_USD = "spanbook.usage.reported_usd"
# The cost that an agent or an instrumentation worked out.
LOGGED_USD = "spanbook.usage.logged_usd"
# What else bears on the price, as amounts by name. `pricing/extras.py` has the names.
USAGE_EXTRAS = "spanbook.usage.extras"
SERVICE_TIER = "spanbook.service_tier"
ASKED_TIER = "spanbook.request.service_tier"
CACHED_LOCALLY = "spanbook.cached_locally"
CONTEXT_WINDOW = "spanbook.context_window"
# How near the wire a span was made. Of two copies of a call, the nearer one is believed.
NEARNESS = "spanbook.nearness"
# Its values. A wrapper's span has none, which is 0. First-hand is the client, agent or server that did the work.
AT_THE_WIRE, FIRST_HAND, INFERRED_FROM_THE_WIRE = 2, 1, -1
# A span that repeats another run's call, as a forked session does. The original owns the call.
COPY = "spanbook.copy"
# A model call outside the agent's own loop, such as one for a title or a summary.
HELPER = "spanbook.helper"
# On a model call that an instrumentation heard of through LangChain's callbacks.
BY_LANGCHAIN = "spanbook.by_langchain"
# The source never wrote the final counts, so these are a lower bound.
USAGE_AT_LEAST = "spanbook.usage.at_least"
# For a stream without usage, guessed from the size of its text. They are never added to a count of tokens.
ESTIMATED_INPUT_TOKENS = "spanbook.usage.estimated_input_tokens"
ESTIMATED_OUTPUT_TOKENS = "spanbook.usage.estimated_output_tokens"
# The source recorded only the end of this work. It began when the work before it ended.
END_ONLY = "spanbook.end_only"
# A prompt with no earlier turn of the model in it, which therefore continues no other call.
PROMPT_OPENS = "spanbook.prompt.opens"
# A prompt that holds only what is new since the call before, as with `previous_response_id`.
PROMPT_CONTINUES = "spanbook.prompt.continues"
# Fingerprints of the parts of a prompt's prefix, by which a change in it is located.
PROMPT_PREFIX = "spanbook.prompt.prefix"
# The size of a prompt's system text and tools, and that of the rest. They tell a longer prompt from more context.
SYSTEM_BYTES = "spanbook.prompt.system_bytes"
CONTEXT_BYTES = "spanbook.prompt.context_bytes"

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
RETRIEVAL_QUERY = "gen_ai.retrieval.query.text"
REQUEST = "spanbook.request"
# On a model call: a short hash of what the user has said, by which runs with the same request are known.
REQUEST_HASH = "spanbook.request.hash"
# Events that each hold one message: of a prompt, with its role; of an answer; and of a coding agent's conversation.
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CHOICE_EVENT = "gen_ai.choice"
AGENT_MESSAGE_EVENT = "spanbook.message"

TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
# A short hash of each argument that says what the call did. The redactor adds it.
ARGUMENT_HASHES = "spanbook.tool.argument_hashes"
# Of a shell command without its flags and paths.
COMMAND_HASH = "spanbook.tool.command_hash"
TOOL_RESULT = "gen_ai.tool.call.result"
# A tool span that was worked out from the model's request and the result in the next prompt.
INFERRED = "spanbook.tool.inferred"
# On a model call that had to ask for one given tool. That is a structured answer, which needs no result.
TOOL_FORCED = "spanbook.tool.forced"
# A number shared by the inferred tools of one conversation: calls that each carry the results for the one before.
TOOL_CONVERSATION = "spanbook.tool.conversation"
TOOL_OK = "spanbook.tool.ok"
FOUND_NOTHING = "spanbook.tool.found_nothing"
# On the SDK's resource: its own spans have `FOUND_NOTHING` wherever that is true, and so never as false.
MARKS_EMPTY = "spanbook.marks_empty_results"
# No status or flag said that it failed, but its result is a framework's wording of an error.
FAILURE_INFERRED = "spanbook.tool.failure_inferred"
# Its source would not have said so if it had failed.
OUTCOME_UNKNOWN = "spanbook.tool.outcome_unknown"
SIDE_EFFECT = "spanbook.tool.side_effect"
# What its MCP server says of it, in `readOnlyHint`.
READ_ONLY = "spanbook.tool.read_only"
IDEMPOTENCY_KEY = "spanbook.tool.idempotency_key"
# On a model call: the [id, name] of each tool call that it asked for, and the ids that its prompt answered.
TOOL_REQUESTS = "spanbook.tool.requests"
# The bytes and name of each tool that a request defines, as in "812 search,640 refund,".
TOOL_SIZES = "spanbook.tool.sizes"
TOOL_ANSWERS = "spanbook.tool.answers"

ERROR_TYPE = "error.type"
# The whole of an error, as content, if its message has anything left out.
ERROR_TEXT = "spanbook.error.text"
# True if the error beside it keeps literals of the code that raised it, which no later reader could tell from data.
ERROR_LITERAL = "spanbook.error.literal"
ERROR_CLASS = "spanbook.error.class"
EXPECTED_FAILURE = "spanbook.expected_failure"
TIMEOUT_LAYER = "spanbook.timeout.layer"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
STACK = "exception.stacktrace"

# On a request's run: the response has been sent, and one of its background tasks begins.
BACKGROUND_TASK_EVENT = "background_task"
RETRY_EVENT = "retry"
ATTEMPT = "spanbook.attempt"
RETRY_DELAY_MS = "spanbook.retry.delay_ms"
RETRY_BUDGET_MS = "spanbook.retry.budget_left_ms"
RETRY_FALLBACK = "spanbook.retry.fallback_model"
GAVE_UP = "spanbook.retry.gave_up"
# Its source writes each attempt as a span, unnumbered, and goes on after a failed one only to try again.
UNNUMBERED_ATTEMPT = "spanbook.attempt.unnumbered"

KIND = "spanbook.kind"
# The framework whose callbacks reported this span.
FRAMEWORK = "spanbook.framework"
DEPENDS_ON = "spanbook.depends_on"
BUDGET_STEPS = "spanbook.budget.steps"
BUDGET_TOKENS = "spanbook.budget.tokens"
BUDGET_USD = "spanbook.budget.usd"
DECISION = "spanbook.decision"
REASON = "spanbook.reason"

STOP_REASON = "spanbook.stop_reason"
VERDICT = "spanbook.verdict"
SLICE = "spanbook.slice"
SCENARIO = "spanbook.scenario"
TASK = "spanbook.task.id"
LOGICAL_OPERATIONS = "spanbook.logical_operations"
VERSION_PREFIX = "spanbook.version."
PIN = "spanbook.pin"
SLEPT_MS = "spanbook.clock.slept_ms"
LOOP_BLOCKED_MS = "spanbook.event_loop.blocked_ms"
PROJECT = "spanbook.project"
# Where in a coding agent's log a span came from, and what the reader made of it. Never the log's text.
SOURCE_PREFIX = "spanbook.source."
# The source says when this call was made, but not how long it took.
UNTIMED = SOURCE_PREFIX + "untimed"
# The run that a live replay was made from.
REPLAYED_RUN = SOURCE_PREFIX + "replayed_run"
# On an experiment's attempt: its data set as NAME@VERSION, its number among the repeats, and its case's run.
DATASET = SOURCE_PREFIX + "dataset"
REPEAT = SOURCE_PREFIX + "repeat"
CASE_RUN = SOURCE_PREFIX + "case_run"

# On a resource: the `content_level` of each process that redacted its records, which tells why text is missing.
PROGRAM_KEEPS = "spanbook.content.program"
COLLECTOR_KEEPS = "spanbook.content.collector"
IMPORT_KEEPS = "spanbook.content.import"
SENDS_CONTENT = "spanbook.content.sent"

# How many spans one stands for, by an upstream sampler's account.
SAMPLE_WEIGHT = "spanbook.sample.weight"
# Head sampling left only the bare form of this span.
SAMPLED_OUT = "spanbook.sample.dropped"
# On a sampled-out root: its other spans, as JSON. Never stored.
PACKED_SPANS = "spanbook.sample.spans"

# Fields of a span record that OTLP has no place for travel as these attributes.
RECORD_FIELDS = {
    "run": "spanbook.record.run",
    "revision": "spanbook.record.revision",
    "resolution_ns": "spanbook.record.resolution_ns",
    "abandoned": "spanbook.record.abandoned",
}

# From a coding agent's log: the characters in a turn's request or a tool's result, whether a tool call reads or edits a
# file, and the characters that define the tools of MCP servers that the session never called.
TEXT_LENGTH = SOURCE_PREFIX + "text_length"
READS_FILE = SOURCE_PREFIX + "reads_file"
EDITS_FILE = SOURCE_PREFIX + "edits_file"
UNUSED_TOOLS_LENGTH = SOURCE_PREFIX + "unused_tools_length"
# The length of all its tool definitions, if its log has them.
TOOLS_LENGTH = SOURCE_PREFIX + "tools_length"
# A model call's input is an equal part of a total, so its own prompt's size is not known.
AVERAGED_INPUT = SOURCE_PREFIX + "averaged_input"
