"""Files in memory as a tar archive, for a container."""

import io
import tarfile

from dnsb.core.files import Tree


def archive_of(files: Tree) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.strip("/"))
            entry.type = tarfile.DIRTYPE if path.endswith("/") else tarfile.REGTYPE
            entry.mode, entry.size = file.mode, len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()
