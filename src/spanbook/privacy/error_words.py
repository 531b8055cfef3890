"""The words that an error may keep, wherever it came from.

None of them tells who someone is, or speaks of health, money, family or belief. Think of that before adding one.
"""

# The words of faults and of computing. One of them makes a phrase worth keeping.
TECHNICAL = """
abort aborted aborting api apis arg args argument arguments array ascii assert assertion async attribute attributes auth
authenticate authentication authorization await awaitable backend backoff bad base64 bool boolean broken buffer busy
byte bytes cache callable callback can't cancel canceled cancellation cancelled cannot certificate char checksum circuit
cli client codec column command compile completion completions concurrency concurrent config configuration conflict
connect connected connecting connection connections constraint context coroutine corrupt corrupted couldn't cpu crash
crashed credentials csv cuda cursor database datetime db deadline deadlock decode decoding delimiter denied dependency
deployment deprecated deserialize dict dictionary directory disconnect disconnected disk division dns doesn't domain
duplicate econnaborted embedding embeddings empty encode encoding endpoint enum eof errno error errors exceed exceeded
exceeding exceeds exception exceptions executable execute executing execution exhausted exist exists exit exited
expected expecting expired fail failed failing fails failure failures fatal fault fetch filter filtered float forbidden
format found function gateway generator getaddrinfo gpu grpc guardrail handler handshake header headers host hostname
html http https idempotency implemented import incompatible incomplete incorrect index indices input insufficient int
integer internal interrupt interrupted invalid io iterable iteration iterations iterator json keyword limit limited
limits literal llm localhost lookup loop malformed maximum mcp memory metadata method minimum mismatch missing model
models module modulo mutex nan network nil node none null object offline oom operand operation os output overflow
overloaded param parameter parameters params parse parsed parser parsing password payload permission permissions
permitted pipe pipeline pool port positional precondition process prompt properties property protocol provider proxy
query queue quota rate recursion redirect redirects refused regex rejected request requested requests required reset
resolution resolve resource response retried retries retry retryable retrying rpc rpm runtime sandbox schema sdk
segmentation serializable serialization serialize server shutdown socket sql ssl stack status stderr stdin stdout str
stream streaming string subprocess subscriptable such syntax tcp terminated thread throttled throttling timed timeout
timeouts tls token tokens tool tools tpm traceback transient transport truncated tuple type types unable unauthenticated
unauthorized unavailable uncaught undefined unexpected unexpectedly unhandled unhashable unicode unimplemented unknown
unpack unprocessable unreachable unrecognized unsupported unterminated upstream uri url utf utf-8 uuid validate
validation variable websocket xml yaml
"""

# Everyday words, which are kept only in a phrase with a technical one.
ORDINARY = """
a about above accepted access account action active after again against agent all allocate allowed already an and
another answer any are as assistant at attempt attempted attempts available backwards be because been before began being
below between billing blocked body boundary breaker but by call called calling calls can capacity caused character
characters check choices chunk chunked class close closed closing code complete completed concatenate condition contain
contains content convert could create current currently data date default defined delete demand depth details did died
disabled do document does done double down due during each either element enabled enclosed encountered end ended enough
entity entry establish event events executed extra false few fields file files final finish finished first following for
foreign from full gave generate generated generation get given giving got guard had handle has have hitting however id
in instance instead into is isn't issue it item items its job keys killed last later least left length less line lines
list load loaded local locked lost many match message messages minute minutes mode moment more most much multiple must
name named needs new no non non-zero not number occurred of on once one only open or order organization other out over
parts path peer pending per plan please policy position possible processing provided quotes raised ran range reach
reached reading reason receive received record reduce remote reply respond responded result resulted results retrieval
return returned role route row run running safety search second seconds send sending sent service session set should
signal size skipped slow source space start started state step steps still stop stopped support supported system table
take takes target task temperature temporarily temporary text than that the this time times to too took total
transaction tried true try trying turn turns unique unless until up update usage use used user using valid value values
verification verify version violated violates wait waiting was we were when while window with within without work worker
write writing wrong yet you your zero
"""

# Also people's names. They are kept only in lower case, and not where a name is expected.
ALSO_NAMES = "base block early field grant hang high key large lock long low max may min page read short small will"
BEFORE_A_NAME = "account by for from name named to user"

# A clause with one of these is somebody speaking, or is about somebody. Only its opening phrase can be kept.
PERSONAL = "i i'm i've i'd i'll me my mine he he's him his she she's her hers"

# What follows an HTTP status.
REASON_PHRASES = (
    "bad request|unauthori[sz]ed|payment required|forbidden|not found|method not allowed|not acceptable|conflict|gone"
    "|request time-?out|precondition failed|(?:payload|content|request entity) too large|unprocessable(?: entity)?"
    "|too many requests|internal(?: server)?(?: error)?|not implemented|bad gateway|(?:service )?unavailable"
    "|gateway time-?out|overloaded|(?:client|server) error|status code|resource.exhausted|invalid.argument"
    "|permission.denied|deadline.exceeded|rate.limit(?:ed)?|moved permanently"
)
