"""Run the gateway on a small local model, for a first try: python -m scripts.demo COMMAND...

The model and its server live in a virtual environment of their own. The gateway never depends on them.
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

from scripts.model_server import SMALL_MODEL, STOP_SECONDS, Command, ServerFailed, model_server, stop

HOME = Path(__file__).parent.parent / ".venv-demo"
PIP_INSTALL = [str(HOME / "bin/python"), "-m", "pip", "install"]
TORCH = "torch==2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
SERVER = "transformers[serving]"
GATEWAY_STOP_SECONDS = 35  # a little more than the gateway gives its open streams

DOWNLOAD_MODEL = f"""
from huggingface_hub import snapshot_download
snapshot_download({SMALL_MODEL!r}, allow_patterns=["*.json", "*.txt", "*.jinja", "*.safetensors"])
"""


def say(message: str) -> None:
    print(f"==> {message}", flush=True)


def install() -> None:
    stamp, contents = HOME / "installed", f"{TORCH} {SERVER} {SMALL_MODEL}"
    if stamp.exists() and stamp.read_text() == contents:
        return
    say(
        f"Installing PyTorch and transformers in {HOME.name}, once: about 300 MB to download, 1.2 GB on disk."
    )
    venv.create(HOME, with_pip=True, symlinks=True)
    subprocess.run([*PIP_INSTALL, "transformers"], check=True)  # brings the hub's client, but not PyTorch
    say(f"Downloading {SMALL_MODEL} from Hugging Face meanwhile, once: 710 MB.")
    download = subprocess.Popen([HOME / "bin/python", "-c", DOWNLOAD_MODEL])
    try:
        install_torch()
        subprocess.run([*PIP_INSTALL, SERVER], check=True)
        if status := download.wait():
            raise subprocess.CalledProcessError(status, download.args)
    finally:
        stop(download, STOP_SECONDS)
    stamp.write_text(contents)


def install_torch() -> None:
    """Prefer a CPU build: on Linux, PyPI's brings several GB of CUDA libraries."""
    if sys.platform == "linux":
        cpu_build = [*PIP_INSTALL, f"{TORCH}+cpu"]
        # First wherever pip is set to look; on most machines that fails at once, and is not worth an error.
        if subprocess.run(cpu_build, stderr=subprocess.DEVNULL).returncode == 0:
            return
        own_index = ["--index-url", TORCH_CPU_INDEX, "--retries", "1", "--timeout", "10"]
        if subprocess.run([*cpu_build, *own_index]).returncode == 0:
            return
        say("No CPU build of PyTorch is within reach. Taking the default one, which may be several GB.")
    subprocess.run([*PIP_INSTALL, "torch"], check=True)


def serve(gateway_command: Command) -> int:
    say(f"Starting {SMALL_MODEL}. It is tiny: expect real answers, but not good ones.")
    server = [HOME / "bin/transformers", "serve", SMALL_MODEL]
    with model_server(server, SMALL_MODEL, HOME / "model.log") as url:
        settings = {"GATEWAY_BACKEND_URL": url, "GATEWAY_MODEL": SMALL_MODEL}
        gateway = subprocess.Popen(gateway_command, env=os.environ | settings)
        try:
            return gateway.wait()
        finally:
            stop(gateway, GATEWAY_STOP_SECONDS)


def main() -> int | str:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # unwind as Ctrl-C does
    say("No GATEWAY_BACKEND_URL or GATEWAY_CONFIG is set, so a small local model will be the back end.")
    try:
        install()
        return serve(sys.argv[1:])
    except KeyboardInterrupt:
        return 0
    except subprocess.CalledProcessError:
        return "That step failed. Run `make run` again, or set GATEWAY_BACKEND_URL to a server of your own."
    except ServerFailed as failure:
        return str(failure)


if __name__ == "__main__":
    sys.exit(main())
