"""Screens as `data:` addresses, in as few bytes as can be had quickly."""

import base64
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from goexplore.envs.spec import Bytes


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_picture(screen: Bytes, longest_side: int = 240) -> str:
    scale = longest_side / max(screen.shape[:2])
    if scale < 1:
        size = [max(round(side * scale), 1) for side in screen.shape[1::-1]]
        screen = np.asarray(cv2.resize(screen, size, interpolation=cv2.INTER_AREA))
    if png := _palette_png(screen):
        return data_address("image/png", png)
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(screen, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return data_address("image/jpeg", jpeg.tobytes())


def _palette_png(screen: Bytes) -> bytes | None:
    """None if it has over 256 colours. OpenCV writes no palettes, and its Atari screens are three times as large."""
    height, width = screen.shape[:2]
    colours = cv2.cvtColor(screen, cv2.COLOR_RGB2RGBA).view(np.uint32).ravel()
    # Sorting one pixel from each run of a colour is far quicker than sorting them all.
    run_starts = np.flatnonzero(np.append(True, colours[1:] != colours[:-1]))
    palette, indices = np.unique(colours[run_starts], return_inverse=True)
    if len(palette) > 256:
        return None
    pixels = np.repeat(indices.astype(np.uint8), np.diff(run_starts, append=len(colours)))
    image, png = Image.frombytes("P", (width, height), pixels.tobytes()), BytesIO()
    image.putpalette(palette.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    image.save(png, "PNG")
    return png.getvalue()
