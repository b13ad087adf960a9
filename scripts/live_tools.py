"""Install what the live tests need, where it is missing: python -m scripts.live_tools"""

import shutil
import subprocess
import sys
import tempfile
import venv
from contextlib import AbstractContextManager
from pathlib import Path

from scripts.model_server import SMALL_MODEL, model_server

SCRIPTS = Path(__file__).parent
CACHE = Path.home() / ".cache/messages-gateway"
CLAUDE = CACHE / "claude/node_modules/.bin/claude"
LLAMA_SERVER = Path(shutil.which("llama-server") or CACHE / "llama.cpp/bin/llama-server")
GGUF = CACHE / "smol.gguf"

LLAMA_MODEL = "smol"
LLAMA_WINDOW = 4096


def running_llama(log: Path) -> AbstractContextManager[str]:
    """llama.cpp serving the small model as LLAMA_MODEL. Yields its base URL (`…/v1`)."""
    options = {
        "--model": GGUF,
        "--alias": LLAMA_MODEL,
        "--ctx-size": LLAMA_WINDOW,
        "--threads": 1,  # enough for this model; several spin against each other on a busy machine
        "--chat-template-file": SCRIPTS / "chat_template.jinja",  # the model's own has no tools
    }
    arguments = [str(word) for option in options.items() for word in option]
    return model_server([LLAMA_SERVER, "--jinja", *arguments], LLAMA_MODEL, log)


def install_claude() -> None:
    npm = required("npm", "Install Node.js.")
    run(npm, "install", "--no-audit", "--no-fund", "--prefix", CACHE / "claude", "@anthropic-ai/claude-code")


def install_llama() -> None:
    micromamba = required("micromamba", "Install it, or put llama.cpp's llama-server on PATH.")
    package = "llama.cpp=*=cpu*"
    run(micromamba, "create", "--yes", "--prefix", CACHE / "llama.cpp", "--channel", "conda-forge", package)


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
        (CLAUDE, "Claude Code, from npm", install_claude),
        (LLAMA_SERVER, "llama.cpp, from conda-forge", install_llama),
        (GGUF, f"{SMALL_MODEL} (270 MB), from Hugging Face", convert_model),
    ):
        if not path.exists():
            print(f"==> Installing {name}, in {CACHE}", flush=True)
            install()


if __name__ == "__main__":
    main()
