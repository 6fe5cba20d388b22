from concurrent.futures import ThreadPoolExecutor

from dnsb.output import atomic


def test_threads_replace_files_in_one_folder(tmp_path):
    def write(name):
        for _ in range(200):
            atomic.replace(str(tmp_path / name), name.encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: name for name in "abcd"}
