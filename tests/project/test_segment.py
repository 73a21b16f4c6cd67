"""`examples.segment` on a tiny model with random weights. Nothing is downloaded."""

import json
import re

import huggingface_hub
import jax
import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from safetensors.numpy import load_file, save_file
from scipy import signal, special

from examples import photographs
from examples.segment import checkpoint, decoder, encoder, masks, pipeline
from examples.segment.__main__ import main

CONFIG = {
    "vision_config": {
        "image_size": 64,
        "patch_size": 8,
        "window_size": 3,
        "global_attn_indexes": [1],
        "num_hidden_layers": 2,
        "hidden_size": 12,
        "num_attention_heads": 2,
        "mlp_dim": 20,
    },
    "mask_decoder_config": {
        "num_hidden_layers": 2,
        "hidden_size": 32,
        "num_attention_heads": 2,
        "mlp_dim": 24,
        "attention_downsample_rate": 2,
        "iou_head_hidden_dim": 10,
    },
}
PIXELS = np.random.default_rng(0).integers(256, size=(37, 50, 3), dtype=np.uint8)


def write_checkpoint(folder):
    random, tensors = np.random.default_rng(0), {}
    for name, shape in checkpoint.tensor_shapes(checkpoint.Config.from_json(CONFIG)).items():
        spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 and shape[0] > 4 else 0.3
        is_gain = "norm" in name and name.endswith("weight")
        tensors[name] = np.float32(random.normal(is_gain, spread, shape))
    tensors["mask_decoder.iou_prediction_head.proj_out.bias"] += 2
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def model(folder):
    return checkpoint.load(str(folder))


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    """What was asked of a Hub that is down. The test runs in a folder that has photo.png."""
    asked = []

    def download(*names):
        asked.append(names)
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *names: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.png")
    return asked


class Textbook:
    """The network in NumPy, with none of the example's rearrangements."""

    def __init__(self, folder):
        self.tensors = load_file(folder / "model.safetensors")

    def affine(self, name):
        return self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias", 0)

    def linear(self, name, x):
        weight, bias = self.affine(name)
        return x @ weight.reshape(len(weight), -1).T + bias

    def norm(self, name, x):
        gain, bias = self.affine(name)
        return (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1)[..., None] + 1e-6) * gain + bias

    def mix(self, queries, keys, values, shift=0):
        heads = zip(*(np.split(x, 2, -1) for x in (queries, keys, values)), strict=True)
        mixed = []
        for q, k, v in heads:
            scores = (q[:, None] * (k / np.sqrt(k.shape[1]) + shift)).sum(-1)
            mixed.append(special.softmax(scores, -1) @ v)
        return np.hstack(mixed)

    def embed(self, pixels):
        patches = pixels.reshape(8, 8, 8, 8, 3).transpose(0, 2, 4, 1, 3).reshape(8, 8, -1)
        x = self.linear("vision_encoder.patch_embed.projection", patches)
        x = x + self.tensors["vision_encoder.pos_embed"][0]
        for name, side in (("vision_encoder.layers.0", 3), ("vision_encoder.layers.1", 8)):
            padded = np.pad(self.norm(f"{name}.layer_norm1", x), [(0, side), (0, side), (0, 0)])
            shift = sum(
                self.tensors[f"{name}.attn.rel_pos_{axis}"][at[:, None] - at + side - 1]
                for axis, at in zip("hw", np.divmod(np.arange(side**2), side), strict=True)
            )
            for top, left in np.mgrid[:8:side, :8:side].reshape(2, -1).T:
                window = padded[top : top + side, left : left + side]
                qkv = np.split(self.linear(f"{name}.attn.qkv", window.reshape(-1, 12)), 3, -1)
                window.flat = self.linear(f"{name}.attn.proj", self.mix(*qkv, shift))
            x = x + padded[:8, :8]
            hidden = self.linear(f"{name}.mlp.lin1", self.norm(f"{name}.layer_norm2", x))
            x = x + self.linear(f"{name}.mlp.lin2", hidden * special.ndtr(hidden))
        neck = "vision_encoder.neck"
        x = self.norm(f"{neck}.layer_norm1", self.linear(f"{neck}.conv1", x))
        x = np.pad(x, [(1, 1), (1, 1), (0, 0)]).transpose(2, 0, 1)
        x = [signal.correlate(x, k, "valid")[0] for k in self.tensors[f"{neck}.conv2.weight"]]
        return self.norm(f"{neck}.layer_norm2", np.stack(x, -1))

    def fourier(self, points):
        turns = (2 * points - 1) @ self.tensors["shared_image_embedding.positional_embedding"]
        return np.hstack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)])

    def attend(self, name, *inputs):
        qkv = [self.linear(f"{name}.{part}_proj", x) for part, x in zip("qkv", inputs, strict=True)]
        return self.linear(f"{name}.out_proj", self.mix(*qkv))

    def head(self, name, x):
        hidden = self.linear(f"{name}.layers.0", self.linear(f"{name}.proj_in", x).clip(0))
        return self.linear(f"{name}.proj_out", hidden.clip(0))

    def doubled(self, name, x):
        kernel, bias = self.affine(name)
        return np.einsum("yxc,cdji->yjxid", x, kernel).reshape(2 * len(x), 2 * len(x), -1) + bias

    def decode(self, embedding, prompt):
        def learned(*names):
            return np.vstack([self.tensors[f"{name}.weight"] for name in names])

        own = self.fourier((np.reshape(prompt, (-1, 2)) + 0.5) / 64)
        if len(own) == 1:
            own, kinds = np.vstack([own, 0 * own]), ["point_embed.1", "not_a_point_embed"]
        else:
            kinds = ["point_embed.2", "point_embed.3"]
        own = own + learned(*(f"prompt_encoder.{kind}" for kind in kinds))
        t = first = np.vstack([learned("mask_decoder.iou_token", "mask_decoder.mask_tokens"), own])
        x = embedding.reshape(64, -1) + learned("prompt_encoder.no_mask_embed")
        places = self.fourier(np.array([(i + 0.5, j + 0.5) for j, i in np.ndindex(8, 8)]) / 8)
        for layer in (0, 1):
            name = f"mask_decoder.transformer.layers.{layer}"
            placed = t + layer * first
            t = layer * t + self.attend(f"{name}.self_attn", placed, placed, t)
            t = self.norm(f"{name}.layer_norm1", t)
            t = t + self.attend(f"{name}.cross_attn_token_to_image", t + first, x + places, x)
            t = self.norm(f"{name}.layer_norm2", t)
            t = t + self.linear(f"{name}.mlp.lin2", self.linear(f"{name}.mlp.lin1", t).clip(0))
            t = self.norm(f"{name}.layer_norm3", t)
            x = x + self.attend(f"{name}.cross_attn_image_to_token", x + places, t + first, t)
            x = self.norm(f"{name}.layer_norm4", x)
        name = "mask_decoder.transformer"
        t = t + self.attend(f"{name}.final_attn_token_to_image", t + first, x + places, x)
        t = self.norm(f"{name}.layer_norm_final_attn", t)
        name = "mask_decoder.upscale"
        x = self.norm(f"{name}_layer_norm", self.doubled(f"{name}_conv1", x.reshape(8, 8, -1)))
        x = self.doubled(f"{name}_conv2", x * special.ndtr(x))
        name = "mask_decoder.output_hypernetworks_mlps"
        logits = [x * special.ndtr(x) @ self.head(f"{name}.{i}", t[1 + i]) for i in range(4)]
        return np.array(logits), self.head("mask_decoder.iou_prediction_head", t[0])


def test_the_network_is_the_textbooks(model, folder):
    textbook, pixels = Textbook(folder), np.random.default_rng(1).normal(size=(64, 64, 3))
    embedding, expected = encoder.embed_image(model, np.float32(pixels)), textbook.embed(pixels)
    np.testing.assert_allclose(embedding, expected, atol=1e-4)
    image = decoder.prepare(*model, embedding)
    for prompt, tokens in (([9, 40], np.s_[1:]), ([3, 8, 50, 31], np.s_[:1])):
        found = decoder.decode(*model, image, np.float32([prompt]), -np.inf)
        for ours, theirs in zip(found, textbook.decode(expected, prompt), strict=True):
            np.testing.assert_allclose(ours[0], theirs[tokens], atol=1e-4)


def test_only_a_prompt_whose_masks_all_score_too_low_is_skipped(model):
    segmenter, point = pipeline.Segmenter(model, PIXELS), np.array([[9, 20]])
    logits, scores = segmenter.decode(point, -np.inf)
    np.testing.assert_array_equal(segmenter.decode(point, scores.max().item() - 1e-3)[0], logits)
    assert logits.all() and not segmenter.decode(point, scores.max().item())[0].any()


@pytest.mark.parametrize(("size", "fitted"), [((37, 50), (47, 64)), ((301, 97), (64, 21))])
def test_the_input_is_resized_as_pillow_does(size, fitted):
    pixels = np.resize(PIXELS, (*size, 3))
    found = np.array(masks.network_input(masks.Frame(size, 64), pixels))
    inside = found[: fitted[0], : fitted[1]]
    expected = Image.fromarray(pixels)
    for height in (size[0], fitted[0]):  # in one call, the order of the axes depends on the release
        expected = expected.resize((fitted[1], height), Image.Resampling.BILINEAR)
    errors = np.abs(inside * masks.DEVIATION + masks.MEAN - np.asarray(expected))
    assert errors.max() < 1.01 and (errors > 0.01).mean() < 0.01
    inside[:] = 0
    assert found.shape == (64, 64, 3) and not found.any()


def results_of(folder, flags):
    main(["--weights", str(folder), *flags.split()])
    with open("build/segment_results.json") as file:
        return json.load(file)


def test_a_grid_gives_what_its_points_give_one_by_one(model, folder, capsys):
    flags = "photo.png --grid 5 --min-score 0 --min-stability 0 --min-area 3 --image-id 9"
    results = results_of(folder, flags)
    assert re.search(r"network took [\d.]+ s, the rest [\d.]+ s", capsys.readouterr().out)
    segmenter = pipeline.Segmenter(model, PIXELS)
    candidates = masks.Candidates(segmenter.frame, 0.0, 0.0)
    for row, column in np.ndindex(5, 5):
        point = [10 * column + 5, 7.4 * row + 3.7]
        candidates.add(*segmenter.decode(np.array([point]), -np.inf))
    expected = masks.coco_results(candidates.finish(3), 9)
    assert results and results == [{**e, "score": pytest.approx(e["score"])} for e in expected]

    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 9}], "categories": [{"id": 1}]}
    truth.createIndex()
    loaded = truth.loadRes("build/segment_results.json").anns.values()
    assert [rle.area(a["segmentation"]) for a in loaded] == [r["area"] for r in results]


def test_finding_nothing_is_no_error(folder):
    assert results_of(folder, "photo.png --grid 5 --min-stability 1 --out build/segment.png") == []
    with Image.open("build/segment.png") as picture:
        np.testing.assert_array_equal(picture, PIXELS)


@pytest.mark.parametrize("prompt", ["--point 49 0", "--box 0 5 50 37"])
def test_a_prompt_on_a_turned_photograph_gives_its_best_mask(model, folder, prompt):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PIXELS)).save("phone.png", exif=tags)
    (result,) = results_of(folder, f"phone.png {prompt}")
    segmenter = pipeline.Segmenter(model, PIXELS)
    placed = np.float32(prompt.split()[1:]).reshape(-1, 2) * np.float32([64 / 50, 47 / 37])
    (logits,), (scores,) = decoder.decode(*model, segmenter.image, placed.reshape(1, -1), -np.inf)
    expected = masks.finish(segmenter.frame, np.asarray(logits)[scores.argmax()], 0, 0)
    assert result["segmentation"] == expected.runs.to_coco()[0] and 0 < result["area"] < 37 * 50
    assert result["score"] == pytest.approx(scores.max())


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16", "F"])
def test_every_kind_of_image_is_read(tmp_path, mode):
    greys = np.uint8([[0, 51, 204, 255]])
    deep = {"I;16": greys.astype(np.uint16) * 257, "F": greys / np.float32(255)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(greys).convert(mode)
    image.save(path := tmp_path / "photo.tiff")
    found = photographs.as_rgb(photographs.upright(path))
    np.testing.assert_array_equal(found, np.dstack([greys] * 3))


def complaint(capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main(flags.split())
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("absent.png", "cannot read the image absent.png"),
        ("cut.png", "cannot read the image cut.png"),
        (".", "cannot read the image ."),
        ("photo.png --point 50 3", "inside the photograph, which is 50 wide and 37 high"),
        ("photo.png --point nan 3", "--point must be inside"),
        ("--point -1 3", "741 wide and 500 high"),
        ("photo.png --box 9 3 4 8", "--box must have X1 < X2"),
        ("photo.png --box 0 0 50 38", "--box must have"),
        ("photo.png --point 1 1 --box 0 0 5 5", "not allowed with"),
        ("photo.png --grid 0", "must be from 1 to 64"),
        ("photo.png --out photo.png", "would overwrite the photograph"),
        ("photo.png --out new/../photo.png", "would overwrite the photograph"),
        ("photo.png --out link.png", "would overwrite the photograph"),
        ("photo.png --out photo.png/a.png", "cannot write"),
        ("photo.png --out a.txt", "--out must end in"),
    ],
)
def test_a_bad_argument_is_refused_before_the_download(tmp_path, capsys, downloads, flags, message):
    content = (tmp_path / "photo.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(content[:-600])
    (tmp_path / "link.png").symlink_to("photo.png")
    assert message in complaint(capsys, flags)
    assert not downloads and (tmp_path / "photo.png").read_bytes() == content


def test_a_failed_download_gets_a_message(capsys, downloads):
    assert "could not be downloaded from the Hugging Face Hub: no route" in complaint(capsys, "")
    ((address,),) = downloads
    assert address.endswith("facebook/sam-vit-base/resolve/main/config.json")


def test_weights_come_by_name(model, folder, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda address: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, name: folder / name)
    jax.tree.map(np.testing.assert_array_equal, checkpoint.load("someone/tiny"), model)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", lambda old: old[:-9], "is damaged"),
        ("model.safetensors", lambda old: old.replace(b"neck", b"knee"), "neck.conv1.weight"),
        ("config.json", lambda old: old[:-9], "cannot read"),
        ("config.json", lambda old: b'{"model_type": "bert"}', "is not Segment Anything's"),
        (
            "config.json",
            lambda old: old.replace(b"20", b"21"),
            "(20, 12), and should have (21, 12)",
        ),
    ],
)
def test_a_bad_checkpoint_gets_a_message(tmp_path, capsys, name, change, message):
    path = write_checkpoint(tmp_path / "weights") / name
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    assert message in complaint(capsys, "photo.png --weights weights")
