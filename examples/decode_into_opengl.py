"""Decodes a picture straight into an OpenGL pixel buffer, and makes a texture of it.

It needs PyOpenGL and EGL, but no display: Mesa's llvmpipe will do.
"""

import ctypes
import os

import numpy as np

import boundpack as bp

# PyOpenGL and Mesa read these as they load.
os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
os.environ.setdefault("EGL_PLATFORM", "surfaceless")
from OpenGL import EGL, GL

UNPACK = GL.GL_PIXEL_UNPACK_BUFFER


def start_opengl():
    display = EGL.eglGetDisplay(EGL.EGL_DEFAULT_DISPLAY)
    EGL.eglInitialize(display, None, None)
    EGL.eglBindAPI(EGL.EGL_OPENGL_API)
    context = EGL.eglCreateContext(display, EGL.EGLConfig(), EGL.EGL_NO_CONTEXT, None)
    EGL.eglMakeCurrent(display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, context)


def pixel_buffer(size, **more):
    """A new one, as a tensor of bytes whose name is OpenGL's."""
    name = int(GL.glGenBuffers(1))
    GL.glBindBuffer(UNPACK, name)
    GL.glBufferData(UNPACK, size, None, GL.GL_STREAM_DRAW)

    def map_buffer(access):
        GL.glBindBuffer(UNPACK, name)
        bits = GL.GL_MAP_READ_BIT * ("r" in access) | GL.GL_MAP_WRITE_BIT * ("w" in access)
        return GL.glMapBufferRange(UNPACK, 0, size, bits)

    def unmap_buffer():
        GL.glBindBuffer(UNPACK, name)
        GL.glUnmapBuffer(UNPACK)

    return bp.Tensor.from_foreign(size, map_buffer, unmap_buffer, name=name, **more)


def through_a_texture(image):
    """What OpenGL itself finds in an RGBA image's buffer."""
    GL.glBindTexture(GL.GL_TEXTURE_2D, GL.glGenTextures(1))
    GL.glBindBuffer(UNPACK, image.name)
    GL.glPixelStorei(GL.GL_UNPACK_ROW_LENGTH, image.effective_pitch // 4)
    kind, start = (GL.GL_RGBA, GL.GL_UNSIGNED_BYTE), ctypes.c_void_p(image.offset)
    GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA8, image.width, image.height, 0, *kind, start)
    pixels = GL.glGetTexImage(GL.GL_TEXTURE_2D, 0, *kind)
    return np.frombuffer(pixels, np.uint8).reshape(image.shape)


if __name__ == "__main__":
    start_opengl()
    y, x, channel = np.ogrid[:200, :301, :4]
    blob = bp.compress((127 + 120 * np.sin(x / 20 + channel * y / 30)).astype("u1"), abs_error=1)

    image = pixel_buffer(200 * 1280).configure_image(301, 200, "rgba", pitch=1280)
    bp.decompress(blob, out=image)
    same = np.array_equal(through_a_texture(image), bp.decompress(blob))
    print(
        f"{GL.glGetString(GL.GL_RENDERER).decode()}: the texture is {'right' if same else 'WRONG'}"
    )
