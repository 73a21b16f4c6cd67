"""Finds, checks and loads a checkpoint in the format of Hugging Face's facebook/sam-vit-base."""

import dataclasses
import json
import pathlib
from typing import Any, NamedTuple

import huggingface_hub
import jax.numpy as jnp
import safetensors

CONFIG, TENSORS = "config.json", "model.safetensors"
MASK_TOKENS = 4  # one for a prompt that is clear, and three for a whole, a part and a subpart

Weights = dict[str, Any]  # nested by the parts of the tensors' dotted names
Shapes = dict[str, tuple[int, ...]]


class CheckpointError(ValueError):
    """Names the checkpoint, and what is wrong with it."""


@dataclasses.dataclass(frozen=True)
class Config:
    side: int  # of the network's square input, in pixels
    patch: int
    window: int  # in patches
    global_layers: tuple[int, ...]  # those that attend to the whole image
    encoder_layers: int
    encoder_width: int
    encoder_heads: int
    encoder_mlp: int
    decoder_layers: int
    decoder_width: int
    decoder_heads: int
    decoder_mlp: int
    cross_width: int  # of the attention between the prompt and the image
    score_width: int  # of the head that predicts each mask's IoU

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Config":
        encoder, decoder = content["vision_config"], content["mask_decoder_config"]
        return cls(
            side=encoder["image_size"],
            patch=encoder["patch_size"],
            window=encoder["window_size"],
            global_layers=tuple(encoder["global_attn_indexes"]),
            encoder_layers=encoder["num_hidden_layers"],
            encoder_width=encoder["hidden_size"],
            encoder_heads=encoder["num_attention_heads"],
            encoder_mlp=encoder["mlp_dim"],
            decoder_layers=decoder["num_hidden_layers"],
            decoder_width=decoder["hidden_size"],
            decoder_heads=decoder["num_attention_heads"],
            decoder_mlp=decoder["mlp_dim"],
            cross_width=decoder["hidden_size"] // decoder["attention_downsample_rate"],
            score_width=decoder["iou_head_hidden_dim"],
        )

    @property
    def cells(self) -> int:
        """The number of patches along each side."""
        return self.side // self.patch

    def window_of(self, layer: int) -> int:
        return self.cells if layer in self.global_layers else self.window


class Model(NamedTuple):
    config: Config
    weights: Weights


def load(source: str) -> Model:
    """`source` is a folder, or else the name of a model on the Hugging Face Hub."""
    folder = pathlib.Path(source).expanduser()
    is_local = folder.is_dir()

    def find(name: str) -> pathlib.Path:
        if not is_local:
            return _download(source, name)
        if not (folder / name).is_file():
            raise CheckpointError(f"the folder {source} has no {name}")
        return folder / name

    # The small file comes first, so that a model of another kind is refused before its download.
    config, shapes = _read_config(find(CONFIG))
    return Model(config, _read_tensors(find(TENSORS), shapes))


def _download(repository: str, name: str) -> pathlib.Path:
    try:
        if not huggingface_hub.try_to_load_from_cache(repository, name):
            # Without a connection this fails at once, where the download would retry for a while.
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, name))
        return pathlib.Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # the Hub's HTTP clients raise errors that have no common base
        raise CheckpointError(
            f"{repository} is not a folder, and its {name} could not be downloaded from the "
            f"Hugging Face Hub: {' '.join(str(error).split())}"
        ) from None


def _read_config(path: pathlib.Path) -> tuple[Config, Shapes]:
    try:
        config = Config.from_json(json.loads(path.read_bytes()))
        return config, tensor_shapes(config)
    except KeyError as error:
        raise CheckpointError(f"{path} is not Segment Anything's: it has no {error}") from None
    except (OSError, ValueError, TypeError, ZeroDivisionError) as error:
        raise CheckpointError(f"cannot read {path}: {error}") from None


def _read_tensors(path: pathlib.Path, shapes: Shapes) -> Weights:
    weights: Weights = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for name, shape in shapes.items():
                if (tensor := file.get_tensor(name)).shape != shape:
                    raise CheckpointError(
                        f"{path} does not fit its {CONFIG}: {name} has the shape {tensor.shape}, "
                        f"and should have {shape}"
                    )
                *parents, leaf = name.split(".")
                branch = weights
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[leaf] = jnp.asarray(tensor, jnp.float32)
    except (OSError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{path} is damaged, or is another model's: {error}") from None
    return weights


def tensor_shapes(config: Config) -> Shapes:
    """Every tensor that the network reads."""
    width = config.decoder_width
    return {
        **_under("vision_encoder", _encoder(config)),
        **_under("mask_decoder", _decoder(config)),
        "shared_image_embedding.positional_embedding": (2, width // 2),
        **{
            f"prompt_encoder.{name}.weight": (1, width)
            for name in ("no_mask_embed", "not_a_point_embed", *(f"point_embed.{i}" for i in "123"))
        },
    }


def _under(parent: str, shapes: Shapes) -> Shapes:
    return {f"{parent}.{name}": shape for name, shape in shapes.items()}


def _affine(name: str, outputs: int, *inputs: int) -> Shapes:
    """A linear layer or a convolution, or a layer norm if it has no inputs."""
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}


def _encoder(config: Config) -> Shapes:
    width, out = config.encoder_width, config.decoder_width
    shapes = {
        **_affine("patch_embed.projection", width, 3, config.patch, config.patch),
        "pos_embed": (1, config.cells, config.cells, width),
        "neck.conv1.weight": (out, width, 1, 1),
        "neck.conv2.weight": (out, out, 3, 3),
        **_affine("neck.layer_norm1", out),
        **_affine("neck.layer_norm2", out),
    }
    for layer in range(config.encoder_layers):
        offsets = 2 * config.window_of(layer) - 1, width // config.encoder_heads
        block = {
            **_affine("layer_norm1", width),
            **_affine("attn.qkv", 3 * width, width),
            "attn.rel_pos_h": offsets,
            "attn.rel_pos_w": offsets,
            **_affine("attn.proj", width, width),
            **_affine("layer_norm2", width),
            **_affine("mlp.lin1", config.encoder_mlp, width),
            **_affine("mlp.lin2", width, config.encoder_mlp),
        }
        shapes |= _under(f"layers.{layer}", block)
    return shapes


def _decoder(config: Config) -> Shapes:
    width = config.decoder_width

    def attention(name: str, inner: int) -> Shapes:
        shapes = _affine(f"{name}.out_proj", width, inner)
        for part in "qkv":
            shapes |= _affine(f"{name}.{part}_proj", inner, width)
        return shapes

    def head(name: str, hidden: int, outputs: int) -> Shapes:
        return {
            **_affine(f"{name}.proj_in", hidden, width),
            **_affine(f"{name}.layers.0", hidden, hidden),
            **_affine(f"{name}.proj_out", outputs, hidden),
        }

    block = {
        **attention("self_attn", width),
        **attention("cross_attn_token_to_image", config.cross_width),
        **attention("cross_attn_image_to_token", config.cross_width),
        **_affine("mlp.lin1", config.decoder_mlp, width),
        **_affine("mlp.lin2", width, config.decoder_mlp),
    }
    for number in "1234":
        block |= _affine(f"layer_norm{number}", width)
    shapes = {
        "iou_token.weight": (1, width),
        "mask_tokens.weight": (MASK_TOKENS, width),
        **attention("transformer.final_attn_token_to_image", config.cross_width),
        **_affine("transformer.layer_norm_final_attn", width),
        # A transposed convolution has its inputs first.
        "upscale_conv1.weight": (width, width // 4, 2, 2),
        "upscale_conv1.bias": (width // 4,),
        **_affine("upscale_layer_norm", width // 4),
        "upscale_conv2.weight": (width // 4, width // 8, 2, 2),
        "upscale_conv2.bias": (width // 8,),
        **head("iou_prediction_head", config.score_width, MASK_TOKENS),
    }
    for layer in range(config.decoder_layers):
        shapes |= _under(f"transformer.layers.{layer}", block)
    for token in range(MASK_TOKENS):
        shapes |= head(f"output_hypernetworks_mlps.{token}", width, width // 8)
    return shapes
