"""The descent on CUDA: its step is a graph of kernels, in two branches."""

import threading
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..descent import Descent
from ..networks import Networks, Weights
from . import updates
from .colors import Colors
from .pyramid import Pyramid
from .rate import Rate
from .table import Table

# Streams come from a small pool for each priority, and a capture must not get one that is in use.
_new_stream: Callable[[], torch.cuda.Stream] = partial(torch.cuda.Stream, priority=-1)
_capturing = threading.Lock()


class FusedDescent(Descent):
    stride = 100

    def __init__(self, networks: Networks, target: Tensor, shown: Tensor, seed: int) -> None:
        super().__init__(networks, target, shown, seed)
        shape, mask, self._table = networks.architecture, self._mask, Table(networks)
        self._rate = Rate(shape, self._canvas, self._depths, self._table)
        self._sheets = self._rate.cells[: mask.numel()].view_as(mask)
        self._pyramid = Pyramid(self._canvas, self._sheets, self._table)
        self._colors = Colors(shape, self._pyramid.top, target, shown, self._table)
        self._jitter = torch.empty_like(mask)
        self._replay: Callable[[], None] | None = None

    def freeze(self, weights: Weights) -> None:
        super().freeze(weights)
        self._table.set(weights)
        self._replay = None

    @torch.no_grad()
    def retreat(self, snapshot: list[Tensor]) -> None:
        super().retreat(snapshot)
        self._table.set(self._frozen or self._networks.weights())

    def _step(self) -> None:
        if self._replay:
            return self._replay()
        if not self._mask.is_cuda:  # under Triton's interpreter
            return self._launch(_in_turn)
        with torch.cuda.device(self._mask.device):
            self._launch(_in_turn)  # which compiles the kernels
            # `torch.cuda.graph` would wait for the whole device, and so for other threads' fits.
            with _capturing, torch.cuda.stream(_new_stream()):
                graph = torch.cuda.CUDAGraph()
                graph.register_generator_state(self._random)
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self._launch(_abreast)
                finally:
                    graph.capture_end()
        self._replay = graph.replay

    def _launch(self, both: Callable[[Callable[[], None], Callable[[], None]], None]) -> None:
        latents, table = self._latents.detach(), self._table
        *_, latent_pace, network_pace, weight = self._dials

        def error_slopes() -> None:
            self._pyramid.forward()
            self._colors.run()
            self._pyramid.backward()

        def move_latents() -> None:
            slopes = self._rate.slopes, self._pyramid.slopes
            updates.move_latents(latents, self._jitter, slopes, self._adam, latent_pace)

        def move_networks() -> None:
            if self._frozen is None:
                updates.move_networks(self._networks, table, self._soap, network_pace, self.pixels)
            table.slopes.zero_()

        self._jitter.normal_(generator=self._random)
        updates.soften(latents, self._jitter, self._mask, self._sheets, self._dials)
        both(error_slopes, lambda: self._rate.run(weight))
        both(move_latents, move_networks)


def _in_turn(first: Callable[[], None], second: Callable[[], None]) -> None:
    first()
    second()


def _abreast(first: Callable[[], None], second: Callable[[], None]) -> None:
    main, side = torch.cuda.current_stream(), _new_stream()
    side.wait_stream(main)
    first()
    with torch.cuda.stream(side):
        second()
    main.wait_stream(side)
