"""Fetch a model's archive, check it, and unpack it: URL SHA256 FOLDER."""

import hashlib
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path, PurePosixPath

from textcnn_model.bundle.files import FILE_NAMES

url, expected, folder = sys.argv[1], sys.argv[2].lower(), Path(sys.argv[3])
with tempfile.TemporaryFile(dir=folder.parent) as archive:
    with urllib.request.urlopen(url, timeout=60) as response:
        shutil.copyfileobj(response, archive)
    archive.seek(0)
    if (actual := hashlib.file_digest(archive, "sha256").hexdigest()) != expected:
        sys.exit(f"the download's SHA-256 is {actual}, and model.download.sha256 is {expected}")
    archive.seek(0)
    with tarfile.open(fileobj=archive) as tar:
        files = [(PurePosixPath(each.name), each) for each in tar if each.isfile()]
        files = [(path, each) for path, each in files if path.name in FILE_NAMES]
        if len({path.parent for path, _ in files}) != 1:
            sys.exit("the archive should hold exactly one model's folder")
        folder.mkdir(exist_ok=True)
        for path, each in files:  # By name alone, so no path in the archive is followed.
            with (folder / path.name).open("wb") as file:
                shutil.copyfileobj(tar.extractfile(each), file)
