"""Where a server runs: in Docker, in Apptainer or as a local process, behind one interface."""

from functools import cache

from enginebench.runtimes.base import Runtime


@cache
def runtime_named(name: str) -> Runtime:
    if name == "docker":
        from enginebench.runtimes.docker import DockerRuntime

        return DockerRuntime()
    if name == "apptainer":
        from enginebench.runtimes.apptainer import ApptainerRuntime

        return ApptainerRuntime()
    from enginebench.runtimes.process import ProcessRuntime

    return ProcessRuntime()
