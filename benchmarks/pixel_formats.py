"""Times Tensor.convert beside OpenCV and FFmpeg, on a 1080p frame and one thread.

    python benchmarks/pixel_formats.py

Each time is the least of many runs, taken in turn. OpenCV writes into a given array, as we do.
"""

import time

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from skimage.data import stereo_motorcycle

import boundpack as bp

RUNS = 60
VIDEO = bp.Colorimetry(encoding="bt601", range="limited")  # all that OpenCV knows
FFMPEG = {"grey": "gray", "rgb": "rgb24", "bgra": "bgra", "yuyv": "yuyv422", "nv12": "nv12"}
OPENCV = {
    ("nv12", "rgb"): cv2.COLOR_YUV2RGB_NV12,
    ("nv12", "bgra"): cv2.COLOR_YUV2BGRA_NV12,
    ("yuyv", "rgb"): cv2.COLOR_YUV2RGB_YUYV,
    ("bgra", "rgb"): cv2.COLOR_BGRA2RGB,
    ("rgb", "grey"): cv2.COLOR_RGB2GRAY,
    ("rgb", "yuyv"): cv2.COLOR_RGB2YUV_YUYV,
    ("rgb", "nv12"): cv2.COLOR_RGB2YUV_I420,  # the nearest that it has
}


def least_seconds(*jobs):
    times = np.empty((RUNS, len(jobs)))
    for run, number in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[number]()
        times[run, number] = time.perf_counter() - start
    return times.min(axis=0)


def compare(source, format):
    cells, out, code = source.numpy(), source.convert(format), OPENCV[source.format, format]
    theirs, scaler = cv2.cvtColor(cells, code), VideoReformatter()
    frame = av.VideoFrame.from_ndarray(cells, FFMPEG[source.format])
    ours, opencv, ffmpeg = least_seconds(
        lambda: source.convert(format, out, threads=1),
        lambda: cv2.cvtColor(cells, code, theirs),
        lambda: scaler.reformat(frame, format=FFMPEG[format], threads=1),
    )
    rows = source.height  # below them, OpenCV's I420 is laid out otherwise
    print(
        f"{source.format} to {format}: {1e3 * ours:.2f} ms, {opencv / ours:.2f}x OpenCV, "
        f"{ffmpeg / ours:.2f}x FFmpeg; levels differ from OpenCV's by at most "
        f"{np.abs(out.numpy()[:rows] - theirs[:rows].astype(int)).max()}"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    photo = bp.Tensor.from_array(cv2.resize(stereo_motorcycle()[0], (1920, 1080)))
    photo.format = "rgb"
    for first, second in OPENCV:
        compare(photo.convert(first, colorimetry=VIDEO if "v" in first else None), second)
