"""What one tenant sends changes nothing for another, and reads nothing of the back end's own."""

import pytest

from tests.support.backend import Says, refuses

PATH = "file:///etc/passwd"


def test_a_refusal_teaches_nothing_to_other_organisations(serve, backend, key_of):
    gateway = serve()
    other = key_of(gateway, "other")
    refusal = refuses("Unsupported parameter: 'temperature' is not supported with this model.")
    backend.script = lambda body: refusal if body.get("temperature") == 0.123 else Says("Hi")
    assert gateway.post(temperature=0.123).ok
    assert gateway.post(key=other, temperature=0.5).ok
    assert backend.sent["temperature"] == 0.5


@pytest.mark.parametrize("url", [PATH, " FILE:/etc/passwd", "/etc/passwd"])
@pytest.mark.parametrize(
    "message",
    [
        lambda url: {"content": [{"type": "image_url", "image_url": url}]},
        lambda url: {"content": [{"type": "video_url", "video_url": url}]},
        lambda url: {"content": [{"type": "audio_url", "audio_url": {"url": url, "more": url}}]},
        lambda url: {"content": [{"type": "input_image", "image": url}]},
        lambda url: {"content": [{"type": "text", "text": "Hi", "image_url": {"url": url}}]},
        lambda url: {"content": [{"type": "text", "text": "Hi", "cache_control": {"url": url}}]},
        lambda url: {"content": [{"image_url": {"url": "https://a.example/b", "path": url}, "video": url}]},
        lambda url: {"content": [{"type": "input_audio", "input_audio": {"data": url, "format": "wav"}}]},
        lambda url: {"content": [[{"type": "image_url", "image_url": {"url": url}}]]},
        lambda url: {"content": {"type": "image_url", "image_url": {"url": url}}},
        lambda url: {"content": "Hi", "images": [{"image_url": {"url": url}}]},
        lambda url: {"content": "Hi", "images": [url], "video": url},
    ],
)
def test_no_path_reaches_the_back_end_as_media(gateway, backend, message, url):
    response = gateway.post("/v1/chat/completions", messages=[{"role": "user"} | message(url)])
    assert response.status_code in (200, 400)
    assert not any(b"passwd" in seen.raw for seen in backend.seen)


def test_media_that_is_allowed_goes_on(gateway, backend):
    content = [
        {"type": "image_url", "image_url": {"url": "https://a.example/b.png", "detail": "low"}},
        {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}},
        {"type": "input_audio", "input_audio": {"data": "//uQ" + "A" * 5000, "format": "mp3"}},
        {"type": "text", "text": PATH, "cache_control": {"type": "ephemeral", "ttl": "1h"}},
    ]
    assert gateway.post("/v1/chat/completions", messages=[{"role": "user", "content": content}]).ok
    assert backend.sent["messages"][0]["content"] == content
