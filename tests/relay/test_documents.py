from tests.support.pdf import b64, document, pdf, words
from tests.support.translation import assistant, result, tool_use, user


def test_a_pdf_is_read_and_a_damaged_one_is_named(gateway, backend):
    damaged = document(b"%PDF-1.7 nothing more") | {"title": "Broken"}
    turns = [user(damaged), assistant(tool_use()), user(result(content=[document(pdf(words("High tide")))]))]
    response = gateway.post(messages=turns)
    first, _, answered = backend.sent["messages"]
    assert first["content"] == '[The PDF "Broken" was left out here: it is damaged.]'
    assert "High tide" in answered["content"]
    assert response.headers["X-Gateway-Left-Out"] == "document"


def test_a_chat_clients_pdf_is_read_too(gateway, backend):
    file = {
        "type": "file",
        "file": {"file_data": f"data:application/pdf;base64,{b64(pdf(words('Low tide')))}"},
    }
    assert gateway.post("/v1/chat/completions", messages=[{"role": "user", "content": [file]}]).ok
    assert "Low tide" in backend.sent["messages"][0]["content"][0]["text"]


def test_too_many_pdfs_are_refused_unread(gateway):
    response = gateway.post(messages=[user(*(document(b"%d" % number) for number in range(201)))])
    assert response.json()["error"]["message"] == "A request may hold 200 PDFs; this one has 201."
