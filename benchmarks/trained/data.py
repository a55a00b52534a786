"""Samples that need no data set. Each function takes the part, 0 or 1, and a count."""

import ast
import re
import sysconfig
from pathlib import Path

import numpy as np
import skimage
from skimage import color, transform

TOKENS = 32
_PHOTOGRAPHS = "astronaut brick camera chelsea clock coffee coins grass gravel moon page rocket"
# Of ImageNet.
_MEAN, _DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def images(part, count):
    """Each part has its own crops of scikit-image's photographs."""
    rng = np.random.default_rng(part)
    photographs = [getattr(skimage.data, name)() for name in _PHOTOGRAPHS.split()]
    crops = []
    for index in range(count):
        whole = photographs[index % len(photographs)]
        side = rng.integers(min(whole.shape[:2]) // 2, min(whole.shape[:2]))
        top, left = rng.integers(0, np.subtract(whole.shape[:2], side))
        crop = transform.resize(whole[top : top + side, left : left + side], (224, 224))
        crops.append(color.gray2rgb(crop) if crop.ndim == 2 else crop)
    return {"image": ((np.stack(crops) - _MEAN) / _DEVIATION).astype(np.float32)}


def prose(part):
    """The paragraphs of the docstrings in every second module of Python's library."""
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[part::2]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                found += (ast.get_docstring(node) or "").split("\n\n")
    texts = sorted({" ".join(text.split()) for text in found})
    texts = [text for text in texts if re.fullmatch(r"[A-Z][a-zA-Z ,.'-]{60,}\.", text)]
    return np.random.default_rng(part).permutation(texts).tolist()


def sentences(tokenizer, part, count):
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    encoded = tokenizer.encode_batch(prose(part)[:count])
    ids, mask = np.int32([(each.ids, each.attention_mask) for each in encoded]).swapaxes(0, 1)
    return {"ids": ids, "mask": mask}


def passages(tokenizer, part, count):
    long = (each.ids for each in tokenizer.encode_batch(prose(part)) if len(each) >= TOKENS)
    return {"ids": np.int32([ids[:TOKENS] for ids in long][:count])}


def file_ends(part, count):
    """The first and last 1,024 bytes of installed files, with all suffixes equally likely."""
    by_suffix = {}
    for root in Path(np.__file__).parents[1], Path(sysconfig.get_path("stdlib")):
        for path in sorted(root.rglob("*.*")):
            by_suffix.setdefault(path.suffix, []).append(path)
    rng, rows = np.random.default_rng(part), {}
    kinds = [paths[part::2] for _, paths in sorted(by_suffix.items()) if len(paths) >= 8]
    while len(rows) < count:
        paths = kinds[rng.integers(len(kinds))]
        path = paths[rng.integers(len(paths))]
        is_small = path.is_file() and path.stat().st_size < 1 << 20
        if is_small and len(content := path.read_bytes().strip()) >= 2048:
            rows[path] = np.frombuffer(content[:1024] + content[-1024:], np.uint8)
    return {"bytes": np.int32(list(rows.values()))}


def tunes(part, count):
    """Two seconds each of plucked strings at 22,050 Hz, by Karplus and Strong's method."""
    rng = np.random.default_rng(part)
    audio = rng.normal(0, 1e-3, (count, 43844))
    for tune in audio:
        for start in rng.integers(0, 35000, 5):
            period = round(22050 / (110 * 2 ** (rng.integers(36) / 12)))
            string = rng.uniform(-1, 1, period) * rng.uniform(0.1, 0.3)
            for at in range(start, len(tune) - period, period):
                tune[at : at + period] += string
                string = 0.498 * (string + np.roll(string, 1))
    return {"input_2": audio[..., None].astype(np.float32)}
