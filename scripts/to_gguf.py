"""Convert a dense Granite 4 model to llama.cpp's format, without PyTorch: to_gguf.py MODEL FILE"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the bfloat16 that the weights are stored in)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def write_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    for add, setting in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "shared_intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_logit_scale, "logits_scaling"),
    ):
        add(config[setting])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(range(len(tokens)), gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:  # control tokens are hidden in output; <tool_call> must not be
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the pattern that splits words
    writer.add_token_list([tokens[number] for number in kinds])
    writer.add_token_types(list(kinds.values()))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in tensors(folder):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[rotary_order(len(weights), head_size)]
        # llama.cpp wants the norms, which are vectors, in full precision.
        precision = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored = gguf.quantize(weights.astype(np.float32), precision)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored, raw_dtype=precision)


def tensors(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Granite stacks the feed-forward layer's gate and up projections; llama.cpp keeps them apart."""
    for name, weights in load_file(folder / "model.safetensors").items():
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def rotary_order(rows: int, head_size: int) -> list[int]:
    """Transformers rotates a row with the one half a head later; llama.cpp, with its neighbour."""
    half = head_size // 2
    return [
        head + row + shift for head in range(0, rows, head_size) for row in range(half) for shift in (0, half)
    ]


def main(model: str, file: str) -> None:
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "*.jinja", "*.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(file, arch="granite")
    write_shape(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
