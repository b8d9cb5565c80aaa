"""Stand-ins for photographs, each unlike every other, and the edits that make a near duplicate."""

import io
import random

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from tests.support.files import put


def scene(number, size=(160, 120)):
    rng, (width, height) = random.Random(number), size
    image = Image.new("RGB", size, tuple(rng.randbytes(3)))
    for _ in range(40):
        x, y = rng.randrange(-20, width), rng.randrange(-20, height)
        box = (x, y, x + rng.randrange(8, width // 3), y + rng.randrange(8, height // 3))
        ImageDraw.Draw(image).ellipse(box, tuple(rng.randbytes(3)))
    return image


def jpeg(image, quality=90):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def recoloured(image):
    red, green, blue = image.split()
    warm = Image.merge("RGB", (red.point(lambda v: v * 1.2), green, blue.point(lambda v: v * 0.7)))
    return ImageEnhance.Contrast(warm).enhance(1.3)


def cropped(image, *shares):
    left, top, right, bottom = shares
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


EDITS = {
    "re-saved": lambda image: jpeg(image, 50),
    "halved": lambda image: jpeg(image.reduce(2)),
    "recoloured": lambda image: jpeg(recoloured(image)),
    "mirrored": lambda image: jpeg(ImageOps.mirror(image)),
    "cropped": lambda image: jpeg(cropped(image, 0.03, 0.03, 0.03, 0.03)),
    "shifted": lambda image: jpeg(cropped(image, 0.03, 0.03, 0, 0)),
}


def leaky_tree(root):
    """Two classes with a split of their own, and one duplicate of each kind."""
    files = {f"train/{name}/{n}.jpg": jpeg(scene(f"{name}{n}")) for name in "ab" for n in range(6)}
    files |= {
        "train/a/twin.jpg": files["train/a/1.jpg"],
        "train/a/smaller.jpg": EDITS["halved"](scene("a2")),
        "train/b/mislabelled.jpg": files["train/a/3.jpg"],
        "val/a/leak.jpg": files["train/a/0.jpg"],
        "val/b/mirrored.jpg": EDITS["mirrored"](scene("b0")),
        "val/b/fresh.jpg": jpeg(scene("fresh")),
    }
    for name, content in files.items():
        put(root / name, content)
    return root
