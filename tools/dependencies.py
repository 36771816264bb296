"""A build hook that requires pygraphviz only on platforms for which it has a wheel.

Anywhere else pip would try to compile it, and the whole install would fail. No environment marker
can express this: Alpine, an old glibc and 32-bit Python on Windows all match supported platforms.
"""

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging import tags


class DependencyMetadataHook(MetadataHookInterface):
    def update(self, metadata):
        metadata["dependencies"] = list(self.config["always"])
        # The wheels use the abi3 ABI, which free-threaded Python does not support.
        platforms = {tag.platform for tag in tags.sys_tags() if tag.abi == "abi3"}
        if platforms.intersection(self.config["wheel-platforms"]):
            metadata["dependencies"].append(self.config["with-a-wheel"])
