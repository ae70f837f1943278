"""Robots side by side, as a GIF or an MP4 file."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wt_jax.extras import require
from wt_jax.files import staged
from wt_jax.types import Array, UserError

OPENGL = ("egl", "osmesa") if sys.platform == "linux" else ("",)


def check_format(out: Path) -> None:
    if out.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"{out} is neither .gif nor .mp4. Choose one of them for --out.")
    if out.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "video", "An MP4 file (unlike a GIF)")


def write_video(
    out: Path, spec: mujoco.MjSpec, poses: Array, captions: list[list[str]], seconds_a_frame: float
) -> None:
    """`poses` are as `draw` takes them, and `captions` [frames, panels]."""
    pictures = [
        _captioned(*frame)
        for frame in zip(_frames(_with_scenery(spec), poses), captions, strict=True)
    ]
    with staged(out) as partial:
        if out.suffix.lower() == ".gif":
            palette = pictures[0].quantize(32)
            first, *rest = (
                picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures
            )
            first.save(
                partial,
                save_all=True,
                append_images=rest,
                duration=round(1000 * seconds_a_frame),
                loop=0,
            )
        else:
            ffmpeg = require("imageio_ffmpeg", "video", "An MP4 file")
            writer = ffmpeg.write_frames(str(partial), pictures[0].size, fps=1 / seconds_a_frame)
            for data in (None, *(picture.tobytes() for picture in pictures)):
                writer.send(data)
            writer.close()


def _with_scenery(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """The robot under a plain sky, on a chequered ground."""
    kind, pattern = mujoco.mjtTexture, mujoco.mjtBuiltin
    if not any(texture.type == kind.mjTEXTURE_SKYBOX for texture in spec.textures):
        sky = {"rgb1": (0.93, 0.95, 0.97), "rgb2": (0.93, 0.95, 0.97), "width": 8, "height": 48}
        spec.add_texture(
            name="wt_sky", type=kind.mjTEXTURE_SKYBOX, builtin=pattern.mjBUILTIN_FLAT, **sky
        )
    tiles = {"rgb1": (0.36, 0.46, 0.56), "rgb2": (0.42, 0.52, 0.62), "width": 256, "height": 256}
    spec.add_texture(
        name="wt_tiles", type=kind.mjTEXTURE_2D, builtin=pattern.mjBUILTIN_CHECKER, **tiles
    )
    material = spec.add_material(name="wt_tiles", texuniform=True, texrepeat=(2, 2), specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "wt_tiles"
    if ground := spec.geom("wt_ground"):
        ground.material = "wt_tiles"
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=(0.3, 0.2, -1), castshadow=False
    )
    spec.visual.headlight.ambient = (0.25,) * 3
    spec.visual.headlight.diffuse = (0.3,) * 3
    return spec.compile()


def _frames(model: mujoco.MjModel, poses: Array) -> Array:
    asked = os.environ.get("MUJOCO_GL")
    complaint = ""
    with tempfile.TemporaryDirectory() as scratch:
        mujoco.mj_saveModel(model, str(Path(scratch, "scene.mjb")))
        np.save(Path(scratch, "poses.npy"), poses)
        for library in [asked] if asked else OPENGL:
            command = [sys.executable, "-m", "wt_jax.report.draw", scratch]
            done = subprocess.run(
                command, env=os.environ | {"MUJOCO_GL": library}, capture_output=True, text=True
            )
            if not done.returncode:
                return np.load(Path(scratch, "frames.npy"))
            complaint = "".join(done.stderr.strip().splitlines()[-1:])
    raise UserError(
        f"There is no OpenGL to draw with ({complaint}). On Debian or Ubuntu: "
        "apt install libegl1 libgl1-mesa-dri, or libosmesa6. "
        "Leave MUJOCO_GL unset, or set it to egl or osmesa."
    )


def _captioned(panels: Array, captions: list[str]) -> Image.Image:
    picture = Image.fromarray(np.concatenate(panels, 1))
    height, width = panels.shape[1:3]
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(14)
    for index, caption in enumerate(captions):
        pen.rectangle((index * width, 0, (index + 1) * width, 40), fill="white")
        pen.line((index * width, 0, index * width, height), fill="white", width=3)
        pen.text((index * width + 8, 3), caption, fill="black", font=font)
    return picture
