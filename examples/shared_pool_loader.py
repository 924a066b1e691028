"""Worker processes decode batches into a pool of shared memory, as a DataLoader's would.

The pool goes to each worker once. After that only slot numbers pass, and no batch is copied.
"""

import multiprocessing
import tempfile
from pathlib import Path

import numpy as np

import boundpack as bp

WORKERS, SLOTS, BATCH, CROP = 2, 4, 8, 64


def work(path, pool, jobs, done):
    with bp.open(path, threads=1) as frames:
        for slot, corners in iter(jobs.get, None):
            for row, (step, y, x) in enumerate(corners):
                frames.read(np.s_[step, y : y + CROP, x : x + CROP], out=pool[slot, row])
            done.put((slot, corners))


def batches(path, plan):
    """Yields each batch as a view of the pool, which is good until the next is asked for."""
    pool = bp.Tensor.empty((SLOTS, BATCH, CROP, CROP), "float32", memory="shared")
    context = multiprocessing.get_context("spawn")
    jobs, done = context.Queue(), context.Queue()
    arguments = (path, pool, jobs, done)
    workers = [context.Process(target=work, args=arguments, daemon=True) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    for job in enumerate(plan[:SLOTS]):
        jobs.put(job)
    for turn in range(len(plan)):
        slot, corners = done.get(timeout=60)
        yield pool[slot], corners
        if turn + SLOTS < len(plan):
            jobs.put((slot, plan[turn + SLOTS]))
    for _ in workers:
        jobs.put(None)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    frames = np.sin(np.mgrid[:16, :256, :256].sum(axis=0) / 20).astype("float32")
    plan = np.random.default_rng(0).integers(0, (16, 256 - CROP, 256 - CROP), (20, BATCH, 3))
    with tempfile.TemporaryDirectory() as folder:
        bp.save(path := Path(folder, "frames.bpk"), frames, abs_error=0.01)
        worst = 0.0
        for batch, corners in batches(path, plan.tolist()):
            crops = np.from_dlpack(batch)  # or torch.from_dlpack
            truth = [frames[step, y : y + CROP, x : x + CROP] for step, y, x in corners]
            worst = max(worst, np.abs(crops - truth).max())
    print(f"{len(plan)} batches, largest error {worst:.4f}")
