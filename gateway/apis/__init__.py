"""One package for each wire format, with an inbound half for clients and an outbound half for back ends.

The modules beside them hold what several formats share. Nothing here does I/O or knows Flask.
"""

from gateway.apis import chat, messages, responses

APIS = {
    api.name: api
    for api in (
        messages.API,
        chat.API,
        responses.API,
    )
}
