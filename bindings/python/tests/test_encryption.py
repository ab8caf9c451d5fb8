import io
import pickle
import struct

import chatledger
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

KEY, NEW_KEY = "1f" * 32, "2e" * 32


def test_a_key_opens_its_store_and_shows_nowhere(place):
    with chatledger.open(place, key=KEY) as store:
        chat = store.conversation("c")
        chat.user("Hello")
        store.rekey(NEW_KEY)
        chat.user("Still there?")
        assert not any(key in repr(vars(store._connection)) + repr(store) for key in (KEY, NEW_KEY))
        for handle in (store, chat):
            with pytest.raises(TypeError, match="cannot be pickled"):
                pickle.dumps(handle)

    for key, code in ((None, "key_required"), (KEY, "wrong_key"), (KEY[1:], "bad_request")):
        with pytest.raises(chatledger.Error) as raised:
            chatledger.open(place, key=key)
        assert raised.value.code == code
        assert "1f1f" not in str(raised.value)
    with pytest.raises(TypeError, match="not bytes"):
        chatledger.open(place, key=KEY.encode())
    assert len(chatledger.open(place, key=NEW_KEY).conversation("c").transcript()) == 2


def number(stream):
    first = stream.read(1)[0]
    return first if first < 251 else int.from_bytes(stream.read(2 << (first - 251)), "little")


def encoded(value):
    return bytes([value]) if value < 251 else b"\xfb" + struct.pack("<H", value)


def decrypt(key, purpose, store, place, unit):
    derived = HKDFExpand(SHA256(), 32, purpose + b"\0" + store + unit[1:13]).derive(key)
    return AESGCM(derived).decrypt(unit[13:25], unit[25:], place).rstrip(b"\0").removesuffix(b"\x80")


def test_a_block_can_be_decrypted_by_the_page_on_the_format_alone(place):
    with chatledger.open(place, key=KEY) as opened:
        opened.conversation("c").user("Hello")
        [line] = opened.export()

    manifest = io.BytesIO((place / "log/manifest").read_bytes()[12:])
    assert number(manifest) == 1
    store = manifest.read(16)
    listed = decrypt(bytes.fromhex(KEY), b"keys", store, b"", manifest.read(number(manifest)))
    keys = {listed[at]: listed[at + 1 : at + 33] for at in range(0, len(listed), 33)}

    segment = (place / "log/00000001.active").read_bytes()
    table_bytes, body_bytes = struct.unpack_from("<IQ", segment, 4096 + 4)
    frame = io.BytesIO(segment[4096 + 24 :])
    spare_bytes = 24 + table_bytes
    unit, body = frame.read(table_bytes), frame.read(body_bytes - spare_bytes)
    table = io.BytesIO(decrypt(keys[unit[0]], b"table", store, encoded(40) + segment[:40] + encoded(4096), unit))

    assert (number(table), table.read(number(table)), number(table)) == (1, b"c", 4)
    assert table.read(7) == bytes(7)  # No marks, a root, and none of the three optional fields.
    _line_bytes, _start, blocks = number(table), table.read(33), number(table)
    end = table.read(33)
    assert blocks == 1
    assert decrypt(keys[body[0]], b"block", store, end, body).decode() == line + "\n"


def test_the_default_key_is_the_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_KEY", KEY)
    chatledger.open(tmp_path / "store").close()
    monkeypatch.delenv("CHATLEDGER_KEY")
    with pytest.raises(chatledger.Error) as raised:
        chatledger.open(tmp_path / "store")
    assert raised.value.code == "key_required"
    chatledger.open(tmp_path / "store", key=KEY).close()
