"""Do the QNN files that lie together agree with each other? This needs no chip, so `inspect` can say it."""

from collections.abc import Iterator, Sequence

from workbench.artifacts.kinds import QNN_CHAIN, Artifact, Elf, contexts_in, dotted


def disagreements(held: Sequence[Artifact]) -> Iterator[tuple[Artifact, str]]:
    """Yield each file that the others leave unusable, with a sentence that says why."""
    backends, stubs, skels = (
        [found for found in held if isinstance(found, Elf) and found.role is role] for role in QNN_CHAIN
    )
    for stub in stubs:
        partners = [skel for skel in skels if skel.arch == stub.arch]
        if not partners:
            yield stub, f"{stub.source.name} calls a {stub.arch} skel, and there is none here"
        elif not _has_build_of(stub, partners):
            yield stub, f"{stub.source.name} is from another QNN build than the {stub.arch} skel"
        elif backends and not _has_build_of(stub, backends):
            yield stub, f"{stub.source.name} is from another QNN build than {backends[0].source.name}"

    archs = sorted({str(elf.arch) for elf in (*stubs, *skels)})
    newest = max((backend.sdk for backend in backends if backend.sdk), default=None)
    for found in held:
        contexts = contexts_in(found)
        other = next((each for each in contexts if archs and each.hexagon_arch not in (None, *archs)), None)
        if other:
            yield (
                found,
                f"{other.source.name} is for {other.hexagon_arch}, but the libraries are for {', '.join(archs)}",
            )
        newer = next((each for each in contexts if newest and each.least_minor > newest[1]), None)
        if newer and newest:
            needs = f"needs QNN 2.{newer.least_minor} or newer"
            yield found, f"{newer.source.name} {needs}, but the libraries are {dotted(newest)}"


def _has_build_of(elf: Elf, others: Sequence[Elf]) -> bool:
    return any(None in (elf.build_id, other.build_id) or elf.build_id == other.build_id for other in others)
