"""The many ways of opening one Zarr array in a folder."""

import obstore
import zarr
from zarr.storage import FsspecStore, LocalStore, ObjectStore, WrapperStore

from support.links import make_link

ROUTES = ["plain", "link", "wrapped", "wrapped parent", "wrapped link", "fsspec", "obstore"]


def opened_by(route, folder):
    root, path = (folder.parent, folder.name) if "parent" in route else (folder, "")
    if "link" in route:
        root = folder.parent.parent / "link"
        if not root.exists():
            make_link(root, folder)
    if route == "fsspec":
        store = FsspecStore.from_url(f"file://{root}", storage_options={"auto_mkdir": True})
    elif route == "obstore":
        store = ObjectStore(obstore.store.LocalStore(root))
    else:
        store = WrapperStore(LocalStore(root)) if "wrapped" in route else LocalStore(root)
    return zarr.open_array(store, path=path, mode="r+")
