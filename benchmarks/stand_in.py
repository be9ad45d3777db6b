"""A server that does no work of its own: the routes' baseline, a FHIR server and a sign-on provider."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import create_server, socket
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Form, Request, Response
from fastapi.responses import FileResponse
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT, GROUP = "oncorisk", "navigators"


@contextmanager
def standing_in(export: Path | None = None) -> Iterator[str]:
    """Its address. `export` is the folder that it offers as a Bulk Data export."""
    with create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, __file__, str(listener.fileno()), str(export or "")]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.terminate()


def create_app(base: str, export: Path) -> FastAPI:
    app, key = FastAPI(), RSAKey.generate_key(2048, auto_kid=True)

    @app.post("/bytes/{size}")
    @app.get("/bytes/{size}")
    async def so_many_bytes(request: Request, size: int) -> Response:
        await request.body()
        return Response(bytes(size))

    @app.get("/fhir/Patient/$export")
    def kick_off() -> Response:
        return Response(status_code=202, headers={"Content-Location": f"{base}/status"})

    @app.api_route("/status", methods=["GET", "DELETE"])
    def status() -> dict[str, Any]:
        manifest = json.loads((export / "manifest.json").read_text())
        return manifest | {
            "output": [file | {"url": f"{base}/files/{file['url']}"} for file in manifest["output"]]
        }

    @app.get("/files/{name}")
    def download(name: str) -> Response:
        return FileResponse(export / name, media_type="application/fhir+ndjson")

    @app.post("/fhir")
    async def batch(request: Request) -> Response:
        entries = [{"response": {"status": "200"}}] * (await request.body()).count(b'"fullUrl"')
        return Response(
            json.dumps({"resourceType": "Bundle", "entry": entries}), media_type="application/json"
        )

    @app.get("/.well-known/openid-configuration")
    def provider() -> dict[str, str]:
        names = "authorization_endpoint", "token_endpoint", "jwks_uri"
        return {"issuer": f"{base}/"} | {name: f"{base}/{name}" for name in names}

    @app.get("/jwks_uri")
    def keys() -> Any:
        return KeySet([key]).as_dict(private=False)

    @app.post("/token_endpoint")
    def token(code: Annotated[str, Form()]) -> dict[str, str]:
        """The benchmark passes the nonce as the code, so nothing has to be remembered."""
        claims = {"iss": f"{base}/", "aud": CLIENT, "sub": "someone", "nonce": code, "groups": [GROUP]}
        claims |= {"preferred_username": "someone", "iat": int(time.time()), "exp": int(time.time()) + 60}
        signed = jwt.encode({"alg": "RS256", "kid": key.kid}, claims, key)
        return {"access_token": "unused", "token_type": "Bearer", "id_token": signed}

    return app


if __name__ == "__main__":
    inherited = socket(fileno=int(sys.argv[1]))
    served = create_app(f"http://127.0.0.1:{inherited.getsockname()[1]}", Path(sys.argv[2]))
    print("Ready", flush=True)
    uvicorn.Server(uvicorn.Config(served, log_level="warning")).run([inherited])
