"""A checkpoint's file is a zip archive, whose checksums torch writes but never checks."""

import io
import zipfile

from lightning_rul.errors import UserError

KEY = "lightning_rul"  # of this package's entry in a checkpoint


def verified(content: bytes, name: object) -> io.BytesIO:
    """The `content` of the checkpoint `name` as a file to load, if all its checksums hold."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            damaged_member = archive.testzip()
    except Exception as error:  # damaged headers can make the reader raise almost anything
        raise UserError(
            f"{name} is cut short, is damaged, or is no checkpoint. Copy it again."
        ) from error
    if damaged_member is not None:
        raise UserError(
            f"{name} is damaged: the checksum of {damaged_member} is wrong. Copy it again."
        )
    return io.BytesIO(content)
