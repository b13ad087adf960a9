import base64
import io
import os
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from pypdf import PdfWriter

from gateway.documents import PdfLimits, PdfTexts, UnreadablePdf, reader
from tests.support.pdf import PICTURE, b64, pdf, words
from tests.support.server import eventually


def encrypted(file, password, algorithm):
    writer, output = PdfWriter(clone_from=io.BytesIO(file)), io.BytesIO()
    writer.encrypt(password, "the owner's", algorithm=algorithm)
    writer.write(output)
    return output.getvalue()


def read(file, **limits):
    return PdfTexts(PdfLimits(**limits)).read(b64(file), "acme")


def refusal(file, **limits):
    with pytest.raises(UnreadablePdf) as caught:
        read(file, **limits)
    return str(caught.value)


HELLO = pdf(words("Hello"))
SLOW_PAGE = words("x") * 150_000


@pytest.fixture
def children(monkeypatch):
    """Every child started, with `rivals`: how many others were running then."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *args, **options):
            self.rivals = sum(child.returncode is None for child in started)
            super().__init__(*args, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


@pytest.fixture
def child_script(monkeypatch, tmp_path):
    def replace(source):
        (tmp_path / "child.py").write_text(source)
        monkeypatch.setattr(reader, "CHILD_SCRIPT", tmp_path / "child.py")

    return replace


def test_pages_come_in_order_under_headings():
    assert read(pdf(words("Olá"), words("Goodbye"))) == "[Page 1]\nOlá\n\n[Page 2]\nGoodbye"


def test_base64_may_be_wrapped_in_lines():
    assert "Hello" in PdfTexts().read(base64.encodebytes(HELLO).decode(), "acme")


@pytest.mark.parametrize("data", ["not base64!", "한글", "\ud83d"])
def test_other_text_is_not_taken_for_base64(data):
    with pytest.raises(UnreadablePdf, match="not valid base64"):
        PdfTexts().read(data, "acme")


@pytest.mark.parametrize(
    "file",
    [b"", b"plain text", HELLO[:150], pdf(words("Hello"), encoding=b"/NoSuchFilter")],
    ids=["empty", "not a PDF", "cut off", "unreadable page"],
)
def test_damaged(file):
    assert refusal(file) == "it is damaged"


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_only_an_empty_password_opens(algorithm):
    assert "Hello" in read(encrypted(HELLO, "", algorithm))
    assert refusal(encrypted(HELLO, "secret", algorithm)) == "it is encrypted"


def test_scan():
    assert refusal(pdf(PICTURE, PICTURE)) == "it has no text, as in a scan"


def test_scanned_pages_and_pictures_leave_a_note():
    assert read(pdf(PICTURE, PICTURE + words("Figure 1"))).split("\n\n") == [
        "[Page 1 is left out: it has no text, as in a scan.]",
        "[Page 2; its pictures are left out]\nFigure 1",
    ]


def test_page_limit_leaves_a_note():
    text = read(pdf(*(words(f"Sheet {n}") for n in range(1, 1_201))))
    assert text.endswith("Sheet 1000\n\n[Reading stopped after page 1000 of 1200: the PDF is too long.]")


def test_text_beyond_the_page_limit_is_not_called_a_scan():
    assert refusal(pdf(PICTURE, PICTURE, words("Late")), pages=2) == "its first 2 pages have no readable text"


def test_character_limit_leaves_a_note():
    assert read(pdf(words("abc"), words("defgh"), words("ijk")), characters=5).split("\n\n")[1:] == [
        "[Page 2]\nde\n[The rest of this page is left out.]",
        "[Reading stopped after page 2 of 3: the PDF is too long.]",
    ]


def test_a_file_that_just_fits_has_no_note():
    assert read(HELLO, characters=5, pages=1) == "[Page 1]\nHello"


def test_decompression_bomb():
    assert refusal(pdf(words("Hello") + b" " * 100_000_000)) == "it is too large to read"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_memory_limit():
    page = words("Hello") + b"%" + b"x" * 60_000_000
    assert refusal(pdf(page)) == "it is too large to read"


def test_the_largest_file_that_a_request_can_carry_is_read():
    noise = random.Random(1).randbytes(2**18).hex().encode()
    file = pdf(*(words(f"Sheet {n}") + b" %" + noise for n in range(78)))
    assert len(file) > 22 * 2**20
    # With room to spare, which it has only if each page's streams are freed.
    assert read(file, memory_bytes=PdfLimits.memory_bytes * 3 // 4).endswith("Sheet 77")


def test_the_child_has_a_low_priority(children):
    with ThreadPoolExecutor() as pool:
        pool.submit(PdfTexts(PdfLimits(cpu_seconds=2)).read, b64(pdf(*[SLOW_PAGE] * 5)), "acme")
        [child] = eventually(lambda: children)
        eventually(lambda: os.getpriority(os.PRIO_PROCESS, child.pid) > os.nice(0))
        child.kill()


def test_cpu_limit_keeps_the_pages_already_read():
    text = read(pdf(words("Hello"), *[SLOW_PAGE] * 5), cpu_seconds=1)
    assert text.startswith("[Page 1]\nHello")
    assert text.endswith("of 6: the PDF is too long.]")


def test_wall_limit_ends_the_child(child_script, children):
    child_script("import signal; signal.pause()")
    assert refusal(HELLO, wall_seconds=0.1) == "it takes too long to read"
    assert children[0].returncode == -9


def test_the_child_gets_no_secrets(child_script, monkeypatch):
    monkeypatch.setenv("GATEWAY_BACKEND_KEY", "sk-secret")
    child_script("import json, os; print(json.dumps({'text': str(os.environ)}))")
    environment = read(HELLO)
    assert "PYTHONPATH" in environment
    assert "sk-secret" not in environment


def test_texts_and_refusals_are_remembered(children):
    texts = PdfTexts()
    for _ in range(2):
        assert "Hello" in texts.read(b64(HELLO), "acme")
        with pytest.raises(UnreadablePdf):
            texts.read(b64(b"junk"), "acme")
    assert len(children) == 2


def test_organisations_share_no_entry(children):
    texts = PdfTexts()
    assert texts.read(b64(HELLO), "acme") == texts.read(b64(HELLO), "ACME")
    assert len(children) == 2


def test_organisations_take_turns(child_script, children):
    child_script("import json, time; time.sleep(0.3); print(json.dumps({'text': input()}))")
    texts, finished = PdfTexts(PdfLimits(children=1)), []

    def read_all(organisation):
        finished.extend(texts.read(organisation + number, organisation) for number in "123")

    with ThreadPoolExecutor() as pool:
        pool.submit(read_all, "a")
        eventually(lambda: children)
        pool.submit(read_all, "b")
    assert finished == ["a1", "b1", "a2", "b2", "a3", "b3"]


def test_a_crash_of_the_reader_is_not_remembered(child_script):
    texts = PdfTexts()
    child_script("raise SystemExit(1)")
    with pytest.raises(UnreadablePdf, match="reader failed"):
        texts.read(b64(HELLO), "acme")
    child_script("""print('{"text": "better"}')""")
    assert texts.read(b64(HELLO), "acme") == "better"


def test_the_least_recently_used_is_forgotten(children):
    texts = PdfTexts(PdfLimits(cache_bytes=3_000))
    started = []
    for letter in "abacab":
        texts.read(b64(pdf(words(letter * 1_000))), "acme")
        started.append(len(children))
    assert started == [1, 2, 2, 3, 3, 4]


def test_threads_share_a_file_and_take_turns(children):
    texts = PdfTexts(PdfLimits(children=1))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(texts.read, [b64(pdf(words(letter))) for letter in "aaabbc"], ["acme"] * 6))
    assert [text[-1] for text in results] == list("aaabbc")
    assert [child.rivals for child in children] == [0, 0, 0]


def test_no_free_child():
    assert refusal(HELLO, children=0, queue_seconds=0) == "the PDF reader is too busy"


def test_under_gevent_others_run_and_a_killed_greenlet_takes_its_child_along():
    program = """
        from gevent import monkey; monkey.patch_all()
        import subprocess, sys, gevent, gevent.event
        from gateway.documents import PdfLimits, PdfTexts

        started = gevent.event.AsyncResult()
        class Recorded(subprocess.Popen):
            def communicate(self, *args, **options):
                started.set(self)
                return super().communicate(*args, **options)
        subprocess.Popen = Recorded

        slow, quick = sys.stdin.read().split()
        texts = PdfTexts(PdfLimits(children=1))
        reading = gevent.spawn(texts.read, slow, "acme")
        child = started.get()
        waiting = gevent.spawn(texts.read, quick, "acme")
        print(child.poll())
        reading.kill()
        print(waiting.get().split()[-1], child.returncode, "pypdf" in sys.modules)
    """
    files = b64(pdf(*[SLOW_PAGE] * 10)) + " " + b64(HELLO)
    command = [sys.executable, "-c", textwrap.dedent(program)]
    result = subprocess.run(command, input=files, capture_output=True, text=True, timeout=60)
    assert (result.stdout.split(), result.stderr) == (["None", "Hello", "-9", "False"], "")
