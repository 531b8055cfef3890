"""No reply, however odd, breaks the reader or gives an impossible price."""

from hypothesis import given, settings
from hypothesis import strategies as st

from spanbook.analysis.rows import CallRow
from spanbook.model import attrs
from spanbook.pricing.charges import read_charge
from spanbook.pricing.pricer import Pricer
from spanbook.pricing.replies import inner_calls, reply_attributes
from spanbook.pricing.usage import read_usage

WORDS = st.sampled_from(
    """output content candidates groundingMetadata webSearchQueries groundingChunks tool_usage web_search tools type
    action web_search_call file_search_call server_tool_use stop_reason refusal stop_details category iterations message
    fallback_message model completion_tokens total_tokens reasoning_tokens cached_tokens citation_tokens cost is_byok
    prompt_tokens_details audio_tokens ttl_12h_tokens modality tokenCount service_tier inference_geo us""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 10**12) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=6)
PRICER = Pricer()


@settings(max_examples=100)
@given(OBJECTS, OBJECTS)
def test_any_reply_has_a_price_that_can_be_stored(reply, usage):
    found = reply_attributes(reply, usage | {"prompt_tokens": 1000})
    for counts in (found, *(inner for _, _, inner in inner_calls(usage, reply.get("content")))):
        charge = read_charge(counts | {attrs.RESPONSE_MODEL: "gpt-audio"}, read_usage(counts))
        price = PRICER.price(CallRow("", "", "llm", "", 1_800_000_000 * 10**9, 0, charges=(charge,)))
        assert price is None or 0 <= price.estimated_nanos <= price.nanos < 2**63
