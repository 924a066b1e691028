"""Which files a bundle has, and their hashes."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple, Self

from ..errors import CorruptStreamError

NAME = "bundle.json"
FAMILIES = "boundpack", "aeic"
# "weights" is a file that the synthesis graph may refer to.
SENDING, RECEIVING = ("tables", "sender"), ("tables", "receiver", "synthesis", "weights")


class File(NamedTuple):
    name: str
    nbytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(path.name, path.stat().st_size, digest)


class Manifest(NamedTuple):
    family: str
    files: dict[str, File]  # by role

    @property
    def fingerprint(self) -> bytes:
        """Of all that decides how a stream decodes to latents."""
        both = self.files["tables"].sha256 + self.files["receiver"].sha256
        return hashlib.sha256(both.encode()).digest()

    def to_json(self) -> str:
        files = {role: it._asdict() for role, it in self.files.items()}
        return json.dumps({"family": self.family, "files": files}, indent=2) + "\n"

    @classmethod
    def parse(cls, text: bytes, where: object) -> Self:
        try:
            fields = json.loads(text)
            found = cls(
                fields["family"], {role: File(**it) for role, it in fields["files"].items()}
            )
            sound = found.family in FAMILIES and all(map(_is_sound, found.files.values()))
            sound &= found.files.keys() | {"weights"} == {*SENDING, *RECEIVING}
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            sound = False
        if not sound:
            raise CorruptStreamError(
                f"{where} must give a family ({' or '.join(FAMILIES)}), and the name, nbytes and "
                "sha256 of the files tables, sender, receiver and synthesis"
            )
        return found


def _is_sound(file: File) -> bool:
    is_plain = file.name != NAME and re.fullmatch(r"\w[\w .+-]*", file.name)
    return bool(is_plain and type(file.nbytes) is int and re.fullmatch("[0-9a-f]{64}", file.sha256))


AEIC = Manifest(
    "aeic",
    {
        "tables": File(
            "aeic_cdf_ft32.bin",
            813_648,
            "4089fde2af16c340642a5c857be42f6d0f21caf71dd5b4f32d62efcd41c77bd5",
        ),
        "sender": File(
            "aeic_entropy_side_fp32_op17.onnx",
            67_262_167,
            "b7b55b0f6a8a02ec2e8f6e85820c064c741c870c226d276c78df45e83ca1a9d6",
        ),
        "receiver": File(
            "aeic_entropy_decode_fp32_op17.onnx",
            60_509_540,
            "efcbbc4829a0029f487f17b7b52373c6af339d7f74a6417463981d0778d6d444",
        ),
        "synthesis": File(
            "aeic_decoder_qdq_conv_pct.onnx",
            3_066_597,
            "fa1ca65c52ecb9e1ec43c05ef792ac8b95ecab21dcb6ab89a825b4dad6a5a571",
        ),
        "weights": File(
            "aeic_decoder_qdq_conv_pct.onnx.data",
            872_896_480,
            "f7714df0ec8cc495be1fb4bad3be0458c186c8a61d87b8487f2e8e6b84b8242a",
        ),
    },
)


def manifest_in(folder: Path) -> Manifest:
    """A folder without one of its own is taken for AEIC's published bundle."""
    if (path := folder / NAME).is_file():
        return Manifest.parse(path.read_bytes(), path)
    if not (folder / AEIC.files["tables"].name).is_file():
        raise FileNotFoundError(
            f"{folder} holds no bundle: for AEIC's, run `boundpack tiny fetch aeic`"
        )
    return AEIC
