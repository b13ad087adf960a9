"""Install what the live tests need, where it is missing: python -m scripts.live_tools"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from scripts.model_server import HOST, SMALL_MODEL, free_port, model_server, running

SCRIPTS = Path(__file__).parent
CACHE = Path.home() / ".cache/messages-gateway"
CLAUDE = CACHE / "claude/node_modules/.bin/claude"
CODEX = CACHE / "codex/node_modules/.bin/codex"
LLAMA_SERVER = Path(shutil.which("llama-server") or CACHE / "llama.cpp/bin/llama-server")
OLLAMA = Path(shutil.which("ollama") or CACHE / "ollama/bin/ollama")
GGUF = CACHE / "granite.gguf"

MODEL = "granite"  # what both servers call it
LLAMA_WINDOW = 4096
OLLAMA_WINDOW = 1024
THREADS = 1  # several spin against each other on a busy machine


def running_llama(log: Path, window: int = LLAMA_WINDOW) -> AbstractContextManager[str]:
    """llama.cpp serving the small model as MODEL. Yields its base URL (`…/v1`)."""
    options = {"--model": GGUF, "--alias": MODEL, "--ctx-size": window, "--threads": THREADS}
    arguments = [str(word) for option in options.items() for word in option]
    return model_server([LLAMA_SERVER, "--jinja", *arguments], MODEL, log)


@contextmanager
def running_ollama(home: Path, window: int = OLLAMA_WINDOW) -> Iterator[str]:
    """Ollama with the small model as MODEL, not yet loaded. Yields its base URL (`…/v1`)."""
    address = f"{HOST}:{free_port()}"
    environment = {"HOME": str(home), "PATH": os.defpath, "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_CONTEXT_LENGTH"] = str(window)
    template = (SCRIPTS / "granite.gotmpl").read_text()
    (home / "Modelfile").write_text(f'FROM {GGUF}\nPARAMETER num_thread {THREADS}\nTEMPLATE """{template}"""')

    def is_ready() -> bool:
        return subprocess.run([OLLAMA, "list"], env=environment, capture_output=True).returncode == 0

    with running([OLLAMA, "serve"], is_ready, home / "ollama.log", environment):
        subprocess.run([OLLAMA, "create", MODEL], cwd=home, env=environment, check=True, capture_output=True)
        yield f"http://{address}/v1"


def install_from_npm(package: str, folder: str) -> None:
    npm = required("npm", "Install Node.js.")
    run(npm, "install", "--no-audit", "--no-fund", "--prefix", CACHE / folder, package)


def install_from_conda(package: str) -> None:
    """Each in a prefix of its own: llama.cpp and Ollama bring libraries of the same names."""
    micromamba = required("micromamba", f"Install it, or put {package}'s server on PATH.")
    cpu_build = f"{package}=*=cpu*"
    run(micromamba, "create", "--yes", "--prefix", CACHE / package, "--channel", "conda-forge", cpu_build)


def convert_model() -> None:
    unfinished = GGUF.with_suffix(".part")
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True, symlinks=True)
        python = Path(folder, "bin/python")
        run(python, "-m", "pip", "install", "--quiet", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
        run(python, SCRIPTS / "to_gguf.py", SMALL_MODEL, unfinished)
    unfinished.rename(GGUF)


def required(program: str, advice: str) -> str:
    return shutil.which(program) or sys.exit(f"The live tests need {program}. {advice}")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    for path, name, install in (
        (CLAUDE, "Claude Code, from npm", lambda: install_from_npm("@anthropic-ai/claude-code", "claude")),
        (CODEX, "Codex, from npm", lambda: install_from_npm("@openai/codex", "codex")),
        (LLAMA_SERVER, "llama.cpp, from conda-forge", lambda: install_from_conda("llama.cpp")),
        (OLLAMA, "Ollama, from conda-forge", lambda: install_from_conda("ollama")),
        (GGUF, f"{SMALL_MODEL} (710 MB), from Hugging Face", convert_model),
    ):
        if not path.exists():
            print(f"==> Installing {name}, in {CACHE}", flush=True)
            install()


if __name__ == "__main__":
    main()
