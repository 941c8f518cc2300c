"""An object store in a dictionary, whose every request can be watched or made to fail."""

import hashlib
import threading

import fsspec


class MockStore(fsspec.AbstractFileSystem):
    protocol, async_impl, cachable = "mock", True, False
    objects = {}  # noqa: RUF012
    #: Called with the kind of request and the object's name, before the request takes effect.
    watch = staticmethod(lambda request, name: None)
    _lock = threading.RLock()

    def _begin(self, request, path):
        with self._lock:
            self.watch(request, name := self._strip_protocol(path))
        return name

    def _content(self, name):
        try:
            return self.objects[name]
        except KeyError:
            raise FileNotFoundError(name) from None

    def _below(self, name):
        return sorted(each for each in list(self.objects) if each.startswith(f"{name}/"))

    def info(self, path):
        if (name := self._begin("info", path)) not in self.objects and self._below(name):
            return {"type": "directory", "size": 0}
        data = self._content(name)
        return {"type": "file", "size": len(data), "ETag": hashlib.md5(data).hexdigest()}

    def ls(self, path, detail):
        folder = self._begin("list", path)
        children = {name.removeprefix(f"{folder}/").partition("/")[:2] for name in self._below(folder)}
        if not children:
            raise FileNotFoundError(folder)
        return [{"name": f"{folder}/{name}", "type": "directory" if slash else "file"} for name, slash in children]

    def cat_file(self, path, start=None, end=None):
        return self._content(self._begin("get", path))[start:end]

    def pipe_file(self, path, value):
        self.objects[self._begin("put", path)] = value

    def cp_file(self, source, copy):
        self.objects[self._begin("copy", copy)] = self._content(self._strip_protocol(source))

    def rm_file(self, path):
        self.objects.pop(self._begin("delete", path), None)
