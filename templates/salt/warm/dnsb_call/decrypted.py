"""Notes what Salt decrypts, so that dnsb can hide it."""

import os
import subprocess


def follow_gpg(keep):
    """Calls `keep` with each text. Every way to a GPG value ends in that program."""
    communicate = subprocess.Popen.communicate

    def noting(process, *args, **kwargs):
        out, err = communicate(process, *args, **kwargs)
        words = process.args if isinstance(process.args, list) else [""]
        if out and os.path.basename(str(words[0])).startswith("gpg") and {"-d", "--decrypt"} & set(words):
            keep(out.decode(errors="replace") if isinstance(out, bytes) else out)
        return out, err

    subprocess.Popen.communicate = noting
