import base64
import itertools
import json
import math
import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.apis import APIS
from gateway.conversation import estimate, text_tokens
from gateway.conversation.estimate import BATCH_CHARACTERS, IMAGE_TOKENS
from gateway.conversation.text_tokens import estimate_text
from gateway.errors import InvalidRequest
from tests.support.translation import load, prompt_for

# Texts that the estimate was not fitted on, with their counts by Qwen's tokenizer.
SAMPLES = {
    "English": (
        49,
        "The ferry left an hour late, so we missed the last bus and walked to the village in the dark. "
        "Nobody minded much: the road was flat, the night was warm, and the baker had promised to leave "
        "a key under the mat.",
    ),
    "code": (
        64,
        "def busiest_hour(events: list[Event]) -> int | None:\n"
        '    """The hour of the day with the most events."""\n'
        "    counts = Counter(event.started_at.hour for event in events if not event.cancelled)\n"
        "    if not counts:\n"
        "        return None\n"
        "    return max(counts, key=counts.get)\n",
    ),
    "JSON": (
        71,
        '{"order_id":48213,"customer":{"name":"Ana Lima","country":"BR"},"items":[{"sku":"TEA-204","quan'
        'tity":2,"price":12.5},{"sku":"CUP-017","quantity":1,"price":8.0}],"paid":true,"note":null}',
    ),
    "Portuguese": (
        69,
        "A balsa saiu com uma hora de atraso, então perdemos o último ônibus e fomos a pé até a vila. "
        "Ninguém se importou muito: a estrada era plana, a noite estava quente e o padeiro tinha "
        "prometido deixar a chave na porta.",
    ),
    "Japanese": (
        61,
        "フェリーが一時間遅れたので、最終バスに間に合わず、暗い中を村まで歩きました。道は平らで夜も"
        "暖かく、パン屋さんが鍵を置いておくと約束してくれていたので、誰もあまり気にしませんでした。",
    ),
    "Korean": (
        80,
        "배가 한 시간 늦게 출발해서 우리는 마지막 버스를 놓치고 어두운 길을 따라 "
        "마을까지 걸어갔습니다. 길은 평탄했고 밤은 따뜻했으며 빵집 주인이 열쇠를 두고 "
        "가겠다고 약속했기 때문에 아무도 걱정하지 않았습니다.",
    ),
    "Chinese": (
        42,
        "渡轮晚点了一个小时，我们错过了最后一班公交车，只好摸黑走到村里。大家都不太在意：路很平，夜"
        "里很暖和，面包师也答应把钥匙留在门口。",
    ),
    "Russian": (
        68,
        "Паром опоздал на час, поэтому мы пропустили последний автобус и пошли в деревню пешком. Никто "
        "не расстроился: дорога была ровной, ночь тёплой, а пекарь обещал оставить ключ у двери.",
    ),
    "German": (
        50,
        "Die Fähre fuhr eine Stunde zu spät ab, also verpassten wir den letzten Bus und liefen im "
        "Dunkeln ins Dorf. Niemand nahm es schwer: Die Straße war eben und die Nacht war warm.",
    ),
    "Greek": (
        108,
        "Το πλοίο έφυγε με μία ώρα καθυστέρηση, οπότε χάσαμε το τελευταίο λεωφορείο και πήγαμε "
        "με τα πόδια στο χωριό μέσα στο σκοτάδι.",
    ),
    "base64": (256, base64.b64encode(bytes(range(256))).decode()),
    "digits": (1000, "1234567890" * 100),
    "pangram": (901, "the quick brown fox jumps over the lazy dog " * 100),
}
LONG = SAMPLES["pangram"][1]


def said(content, **fields):
    return {"messages": [{"role": "user", "content": content, **fields}]}


def tool(**function):
    return {"tools": [{"type": "function", "function": {"name": "run", **function}}]}


def pieces_of(body):
    """Of a Chat Completions client's body, as a back end that takes PDFs would get it."""
    request = load(json.dumps({"messages": [{"role": "user"}]} | body).encode(), "chat")
    return list(prompt_for(request, "openai").pieces())


def count_prompt(body, *count_text):
    return estimate.count_prompt(pieces_of(body), *count_text)


def batches_of(body):
    batches = []
    count_prompt(body, lambda text: batches.append(text) or 0)
    return batches


@pytest.mark.parametrize("kind", SAMPLES)
def test_within_15_percent_of_a_real_tokenizer(kind):
    truth, text = SAMPLES[kind]
    assert estimate_text(text) == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize("character", [" ", "\n", "x", "-", "\0", "\ud83d"], ids=ascii)
def test_no_run_of_one_character_is_free(character):
    assert estimate_text(character * 100_000) >= 1_000


def test_nothing_is_no_tokens():
    assert estimate_text("") == 0


def test_a_long_text_is_the_sum_of_its_parts():
    assert estimate_text(LONG * 100) == pytest.approx(100 * estimate_text(LONG), rel=0.01)


@given(st.text(max_size=600))
def test_the_fast_sum_is_the_plain_sum(text):
    kind = {byte: number for number, members in enumerate(text_tokens.KINDS.values()) for byte in members}
    kinds = [kind.get(byte, 0) for byte in b"\n" + text.encode()]
    hundredths = sum(text_tokens.PAIR_COSTS[16 * a + b] for a, b in itertools.pairwise(kinds))
    script = {block: n for n, blocks in enumerate(text_tokens.SCRIPTS.values()) for block in blocks}
    blocks = "".join(c for c in text if not c.isascii()).encode("utf-16-be")[::2]
    hundredths += sum(text_tokens.SCRIPT_COSTS[script.get(block, 0)] for block in blocks)
    assert estimate_text(text) == max(math.floor(hundredths / 100 + 0.5), bool(text))


def test_a_greeting():
    assert 8 <= count_prompt(said("Hello")) <= 10  # 9 in ChatML


PLACES = {
    "content": said(LONG),
    "text part": said([{"type": "text", "text": LONG}]),
    "unknown part": said([{"type": "thinking", "thinking": LONG}]),
    "reasoning": said(None, reasoning_content=LONG),
    "reasoning details": said(None, reasoning_details=[{"text": LONG}, {"data": LONG}]),
    "tool call": said(None, tool_calls=[{"id": "a", "function": {"name": "run", "arguments": LONG}}]),
    "tool result": said(LONG, role="tool", tool_call_id="a"),
    "description": tool(description=LONG),
    "schema": tool(parameters={"description": LONG}),
    "half a surrogate pair": tool(description="\ud83d" + LONG),
    "template arguments": {"chat_template_kwargs": {"notes": LONG}},
    "unknown field of a message": said("", notes=LONG),
    "name of such a field": said("", **{LONG: 1}),
    "role": said("", role=LONG),
    "id of a result": said("", role="tool", tool_call_id=LONG),
    "id of a call": said(None, tool_calls=[{"id": LONG, "function": {"name": "run"}}]),
    "response format": {"response_format": {"type": "json_schema", "json_schema": {"description": LONG}}},
}


@pytest.mark.parametrize("place", PLACES)
def test_text_counts_once_wherever_it_is(place):
    assert 0 < count_prompt(PLACES[place]) - estimate_text(LONG) < 150


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_an_image_counts_the_same_whatever_its_bytes(size):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}
    assert count_prompt(said([image])) == count_prompt(said([])) + IMAGE_TOKENS


@pytest.mark.parametrize(("size", "pages"), [(10, 1), (200_000, 4), (20_000_000, 100)])
def test_a_file_counts_by_its_likely_pages(size, pages):
    file = {"type": "file", "file": {"file_data": "A" * size}}
    assert count_prompt(said([file])) == count_prompt(said([])) + pages * IMAGE_TOKENS


def test_a_tokenizer_gets_all_the_text_in_few_bounded_batches():
    batches = batches_of({"messages": said("a" * 100)["messages"] * 1_000 + said("b" * 100_000)["messages"]})
    letters = Counter("".join(batches))
    assert (letters["a"], letters["b"]) == (100_000, 100_000)
    assert max(map(len, batches)) <= BATCH_CHARACTERS
    assert len(batches) <= 8


def test_a_tokenizer_never_gets_half_a_surrogate_pair():
    assert batches_of(said("cut \ud83d")) == ["cut \ufffd"]


def test_endless_nesting():
    nested = msgspec.Raw(b"[" * 100_000 + json.dumps(LONG).encode() + b"]" * 100_000)
    assert estimate.count_prompt([nested]) > estimate_text(LONG)


@pytest.mark.parametrize("escaped", [False, True])
def test_samples_of_a_long_prompt_come_close_to_the_whole(escaped):
    random.seed(1)
    texts = [text * repeats for _, text in SAMPLES.values() for repeats in (1, 7, 40)]
    pieces = [3, *(msgspec.Raw(json.dumps(text).encode()) if escaped else text for text in texts)]
    sampled = estimate.sample_prompt({}, lambda _: pieces, None)
    assert sampled == pytest.approx(estimate.count_prompt(pieces), rel=0.1)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("repeats", [(0,), (1, 7), (0, 0, 0, 40)], ids=["short", "long", "mixed"])
def test_samples_of_many_turns_come_close_to_the_whole(api, repeats):
    random.seed(2)
    outbound = APIS[api].outbound
    texts = [text * n or text[:20] for _, text in SAMPLES.values() for n in repeats] * 20
    random.shuffle(texts)
    body = {outbound.LAYOUT.conversation: [{"role": "user", "content": text} for text in texts]}
    turns = outbound.LAYOUT.conversation
    sampled = sum(estimate.sample_prompt(body, outbound.prompt_pieces, turns) for _ in range(20)) / 20
    assert sampled == pytest.approx(estimate.count_prompt(outbound.prompt_pieces(body)), rel=0.06)


WORDS = st.sampled_from(
    [
        "content",
        "type",
        "text",
        "file",
        "file_data",
        "image_url",
        "tool_calls",
        "function",
        "reasoning_details",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(WORDS, values, max_size=3),
    max_leaves=15,
)


@given(st.dictionaries(WORDS, ANY_JSON, max_size=3), ANY_JSON)
def test_a_message_of_any_shape_has_a_count(fields, format):
    body = said("Hello") | {"response_format": format}
    body["messages"].append(fields | {"role": "user"})
    try:
        assert count_prompt(body) > count_prompt(said("Hello"))
    except InvalidRequest as error:
        assert "URL" in error.message
