import http.client
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fairlane
import pytest
from fairlane import function

FRONT = """
import asyncio
from fairlane.function import CallError, Forward, call, new_message, serve, sleep

async def handle(request):
    path = request.header(":path")
    if path == "/upper":
        with memoryview(request) as body:
            body[:] = bytes(body).upper()
        return await call("echo", request)
    if path == "/fan":
        calls = [call("echo", await new_message(bytes([letter]))) for letter in b"abc"]
        return b"".join([bytes(await it) for it in calls])
    if path == "/forward":
        return Forward("echo", request)
    if path == "/meet":
        waiting.append(None)
        while len(waiting) < 4:
            await sleep(0.001)
        return b"met"
    if path == "/misuse":
        view, errors = memoryview(request), []
        for misuse in [lambda: request.resize(9), lambda: call("echo", request)]:
            try:
                misuse()
            except BufferError as error:
                errors.append(type(error).__name__)
        view.release()
        await call("echo", request)
        try:
            memoryview(request)
        except ValueError as error:
            errors.append(str(error))
        return ", ".join(errors).encode()
    if path == "/kind":
        try:
            await call("nobody", request)
        except CallError as error:
            return error.kind.encode()
    if path == "/late":
        return await call("echo", request, timeout=0)
    if path == "/refuse":
        raise CallError("who are you?")
    if path == "/asyncio":
        await asyncio.sleep(0)
    raise KeyError("a secret")

waiting = []
serve(handle)
"""


@pytest.fixture
def ask(program):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Path("front.py").write_text(FRONT)
    grants = [
        "front.py",
        sys.prefix,
        sys.base_prefix,
        *(str(Path(it).resolve().parent) for it in [fairlane.__file__, fairlane._native.__file__]),
    ]
    Path("s.toml").write_text(f"""nodes.a.ingress = "127.0.0.1:{port}"
        tenants.t.routes = [{{ function = "front" }}]
        tenants.t.functions.echo.command = "builtin:echo"
        tenants.t.functions.front = {{ command = {json.dumps([sys.executable, "front.py"])}, read = {json.dumps(grants)} }}""")

    def ask(path, body=b""):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()

    with subprocess.Popen([program, "serve", "s.toml", "--duration=60s"], stderr=subprocess.PIPE, text=True) as node:
        try:
            assert "ready\n" in iter(node.stderr.readline, "")
            yield ask
        finally:
            node.terminate()
        assert "KeyError: 'a secret'" in node.stderr.read()


def test_a_function_in_python_calls_fans_out_forwards_and_fails(ask):
    assert ask("/upper", b"hello" * 100_000) == (200, b"HELLO" * 100_000)
    assert [ask(path, b"x")[1] for path in ["/fan", "/forward", "/kind"]] == [b"abc", b"x", b"Unknown"]
    assert ask("/misuse", b"x")[1] == b"BufferError, BufferError, this message has been sent"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, ["/meet"] * 4)) == [(200, b"met")] * 4
    assert ask("/late")[0] == 504 and b"who are you?" in ask("/refuse")[1]
    for status, body in map(ask, ["/asyncio", "/other"]):
        assert status == 500 and b"secret" not in body


def test_outside_a_node_it_says_so():
    with pytest.raises(RuntimeError, match="this is a Fairlane function"):
        function.serve(lambda request: request)
    with pytest.raises(RuntimeError, match="only within a handler"):
        function.sleep(1).send(None)
