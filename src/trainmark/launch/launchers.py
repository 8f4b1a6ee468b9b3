"""Reading this process's place from the variables that a launcher has set."""

import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from trainmark.errors import InputError
from trainmark.launch.ancestors import lineage
from trainmark.launch.slurm_step import runs_alone
from trainmark.schema.traits import Strategy

Variables = Mapping[str, str]
Endpoint = tuple[str, int]

LAUNCHER_VARIABLE = re.compile(
    r"(OMPI|PMIX?|PET|TORCHELASTIC)_.*|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)"
    r"|TF_CONFIG|PADDLE_(.*TRAIN.*|PSERVER.*|CURRENT_.*|MASTER|PORT|RANK_.*|LOCAL_.*|GLOBAL_.*)"
    r"|PADDLE_(DISTRI_BACKEND|WITH_GLOO|NNODES)|FLAGS_selected_.*|TRAINMARK_TOKEN"
    r"|JAX_(NUM_PROCESSES|PROCESS_ID|COORDINATOR_(ADDRESS|PORT))"
)
UNKNOWN_LEADER = (
    "this mpiexec does not say where rank 0 runs. "
    "Give every rank TRAINMARK_LEADER=HOST:PORT, with rank 0's host."
)
DERIVED_PORTS = range(20_000, 30_000)
_FLUID_PORT = "6174"
_KUBEFLOW_VARIABLES = {"PET_NNODES", "PET_NODE_RANK"}
_TF_ROLES = ("chief", "worker", "ps")


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Tasks are numbered from the one that prints and stores, with the servers last."""

    launcher: str
    task: int
    tasks: int
    servers: int = 0
    # Tells this job from others on the same hosts.
    job: str
    # Where task `greeter` listens. None if all tasks are on one host.
    meeting: Endpoint | None
    # Of the same host, for when that name does not reach it.
    other_addresses: tuple[str, ...] = ()
    greeter: int = 0
    # mpiexec has a key-value store, and `meeting` is only a guess, for when that is out of reach.
    has_store: bool = False
    # The store's, if it is PMI and not PMIx.
    pmi_socket: int | None = None
    # Otherwise the tasks on a host are that host's devices.
    task_is_node: bool = False
    # On each node, unless --devices says otherwise.
    devices: int | Literal["all"] | None = None
    # A chief that only coordinates.
    leader_trains: bool = True
    strategy: Strategy = "allreduce"
    # A secret that the launcher gives to every task.
    token: str | None = None
    # For each node's first rank, where the launcher names them.
    ports: tuple[int, ...] = ()


def find_launch(variables: Variables) -> Launch | None:
    """The innermost launcher counts, as when srun starts torchrun."""
    if variables.get("TRAINMARK_LAUNCHER") == "none":
        return None
    frameworks = (_torchrun, _paddle_servers, _paddle, _tf_config)
    readers = (*frameworks, _open_mpi, _mpich, _kubeflow, _slurm, _jax)
    launch = next(filter(None, (read(variables) for read in readers)), None)
    if launch is None:
        return None
    if not 0 <= launch.task < launch.tasks:
        raise InputError(f"{launch.launcher} gives rank {launch.task} of {launch.tasks}.")
    if "TRAINMARK_SERVERS" in variables and (servers := _count(variables, "TRAINMARK_SERVERS")):
        launch = replace(launch, servers=servers, strategy="ps")
    if launch.tasks - launch.servers - (not launch.leader_trains) < 1:
        raise InputError(f"{launch.launcher} leaves no task to train.")
    if leader := variables.get("TRAINMARK_LEADER"):
        meeting = parse_endpoint(leader, "TRAINMARK_LEADER")
        launch = replace(launch, meeting=meeting, greeter=0, has_store=False)
    return launch if launch.tasks > 1 else None


def _torchrun(variables: Variables) -> Launch | None:
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= variables.keys():
        return None
    # Kubeflow's PyTorchJob counts in WORLD_SIZE the processes that torchrun would start in a pod.
    if "LOCAL_RANK" not in variables and variables.keys() >= _KUBEFLOW_VARIABLES:
        return None
    tasks, port = _count(variables, "WORLD_SIZE"), variables.get("MASTER_PORT", "29500")
    host, taken = parse_endpoint(
        f"{variables['MASTER_ADDR']}:{port}", "MASTER_ADDR and MASTER_PORT"
    )
    return Launch(
        launcher="torchrun",
        task=_count(variables, "RANK"),
        tasks=tasks,
        job=f"{host}:{port}",
        # torchrun's own store has the port itself.
        meeting=None if variables.get("LOCAL_WORLD_SIZE") == str(tasks) else (host, taken + 1),
    )


def _kubeflow(variables: Variables) -> Launch | None:
    """Its pods get torchrun's options as variables, and here the command is not torchrun."""
    if not variables.keys() >= _KUBEFLOW_VARIABLES:
        in_pod = {"PET_RDZV_ENDPOINT", "KUBERNETES_SERVICE_HOST"} & variables.keys()
        nodes = variables.get("PET_NNODES", "1")
        if in_pod and nodes not in ("1", "1:1") and "SLURM_JOB_ID" not in variables:
            raise InputError(
                f"PET_NNODES is {nodes}, but this pod has no PET_NODE_RANK, as in an elastic job. "
                "A benchmark needs fixed ranks. To run alone, set TRAINMARK_LAUNCHER=none."
            )
        return None
    fewest, _, most = variables["PET_NNODES"].partition(":")
    if most and most != fewest:
        raise InputError(f"PET_NNODES is {fewest}:{most}, and a benchmark needs a fixed count.")
    tasks = _count({"PET_NNODES": fewest}, "PET_NNODES")
    if tasks == 1:
        return None
    address = variables.get("PET_MASTER_ADDR") or variables.get("MASTER_ADDR", "")
    port = variables.get("PET_MASTER_PORT") or variables.get("MASTER_PORT", "29500")
    meeting = None
    if "TRAINMARK_LEADER" not in variables:
        host, taken = parse_endpoint(f"{address}:{port}", "PET_MASTER_ADDR and PET_MASTER_PORT")
        meeting = (host, taken + 1)
    devices: int | Literal["all"] | None = None
    if variables.get("PET_NPROC_PER_NODE") in ("auto", "gpu"):
        devices = "all"
    elif variables.get("PET_NPROC_PER_NODE", "cpu") != "cpu":
        devices = _count(variables, "PET_NPROC_PER_NODE")
    return Launch(
        launcher="PET_NNODES",
        task=_count(variables, "PET_NODE_RANK"),
        tasks=tasks,
        job=f"{address}:{port}",
        meeting=meeting,
        task_is_node=True,
        devices=devices,
    )


def _jax(variables: Variables) -> Launch | None:
    """As Kubeflow's JAX runtime sets them."""
    if not {"JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS"} <= variables.keys():
        return None
    if variables["JAX_NUM_PROCESSES"] == "1":
        return None
    address = variables["JAX_COORDINATOR_ADDRESS"]
    if ":" not in address and "JAX_COORDINATOR_PORT" in variables:
        address += f":{variables['JAX_COORDINATOR_PORT']}"
    return Launch(
        launcher="JAX_NUM_PROCESSES",
        task=_count(variables, "JAX_PROCESS_ID"),
        tasks=_count(variables, "JAX_NUM_PROCESSES"),
        job=address,
        meeting=parse_endpoint(address, "JAX_COORDINATOR_ADDRESS"),
    )


def _open_mpi(variables: Variables) -> Launch | None:
    if "OMPI_COMM_WORLD_SIZE" not in variables:
        return None
    launch = Launch(
        launcher="mpiexec",
        tasks=_count(variables, "OMPI_COMM_WORLD_SIZE"),
        task=_count(variables, "OMPI_COMM_WORLD_RANK"),
        job=variables.get("PMIX_NAMESPACE") or variables.get("OMPI_MCA_ess_base_jobid", ""),
        meeting=None,
        token=variables.get("OMPI_MCA_orte_precondition_transports"),
    )
    if variables.get("OMPI_COMM_WORLD_LOCAL_SIZE") == str(launch.tasks):
        return launch
    # mpiexec's own host: version 4 gives its addresses, and 5 names the job PROGRAM-HOST-PID@N.
    origins = re.findall(r"\d+\.\d+\.\d+\.\d+", variables.get("OMPI_MCA_orte_hnp_uri", ""))
    origins += re.findall(r"^[^-]+-([\w.-]+)-[0-9]+@[0-9]+$", launch.job, re.ASCII)
    origin = next((host for host in origins if not host.startswith("127.")), None)
    has_store = any(name.startswith("PMIX_SERVER_URI") for name in variables)
    return _across_hosts(replace(launch, has_store=has_store), variables, origin)


def _mpich(variables: Variables) -> Launch | None:
    if "MPI_LOCALNRANKS" not in variables:
        return None
    if "PMI_PORT" in variables and "PMI_RANK" not in variables:
        raise InputError("under mpiexec -pmi-port, no task is told its rank. Leave that flag out.")
    if not {"PMI_RANK", "PMI_SIZE"} <= variables.keys():
        return None
    launch = Launch(
        launcher="mpiexec",
        tasks=_count(variables, "PMI_SIZE"),
        task=_count(variables, "PMI_RANK"),
        job=variables.get("SLURM_JOB_ID", "mpich"),
        meeting=None,
    )
    if variables["MPI_LOCALNRANKS"] == str(launch.tasks):
        return launch
    if "PMI_FD" in variables:
        launch = replace(launch, has_store=True, pmi_socket=_count(variables, "PMI_FD"))
    return _across_hosts(launch, variables, None)


def _across_hosts(launch: Launch, variables: Variables, origin: str | None) -> Launch:
    """No variable of MPI's says where rank 0 is. It is often on the first host, or mpiexec's."""
    allocated, stated = variables.get("SLURM_JOB_NODELIST"), variables.get("MASTER_ADDR")
    host = stated or (allocated and first_slurm_host(allocated)) or origin
    if not (host or launch.has_store or variables.get("TRAINMARK_LEADER")):
        raise InputError(UNKNOWN_LEADER)
    meeting = (host, derived_port(launch.job)) if host else None
    return replace(launch, meeting=meeting, has_store=launch.has_store and not stated)


def _slurm(variables: Variables) -> Launch | None:
    # A batch script has SLURM_PROCID too, but only srun makes a step.
    if not {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"} <= variables.keys():
        return None
    if runs_alone(variables, lineage()):
        return None
    job = f"{variables.get('SLURM_JOB_ID')}.{variables.get('SLURM_STEP_ID')}"
    host = variables.get("MASTER_ADDR") or first_slurm_host(variables["SLURM_STEP_NODELIST"])
    return Launch(
        launcher="srun",
        task=_count(variables, "SLURM_PROCID"),
        tasks=_count(variables, "SLURM_STEP_NUM_TASKS"),
        job=job,
        meeting=None if variables.get("SLURM_STEP_NUM_NODES") == "1" else (host, derived_port(job)),
    )


def first_slurm_host(hosts: str) -> str:
    """node[07-09,12],big1 starts with node07."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).partition(",")[0]


def _tf_config(variables: Variables) -> Launch | None:
    try:
        config = json.loads(variables.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster")
        if not cluster:
            return None
        chief, workers, servers = (list(cluster.get(role, ())) for role in _TF_ROLES)
        places = [(role, n) for role in _TF_ROLES for n in range(len(cluster.get(role, ())))]
        task = places.index((config["task"]["type"], int(config["task"]["index"])))
        first = parse_endpoint([*chief, *workers][0], "TF_CONFIG")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            'TF_CONFIG must be like {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": '
            '{"type": "worker", "index": 0}}, with this task among its chief, worker or ps.'
        ) from None
    return Launch(
        launcher="TF_CONFIG",
        task=task,
        tasks=len(places),
        servers=len(servers),
        job=f"{first[0]}:{first[1]}",
        meeting=first,
        task_is_node=True,
        leader_trains=not (chief and servers),
        strategy="ps-async" if servers else "allreduce",
    )


def _paddle(variables: Variables) -> Launch | None:
    endpoints = _paddle_endpoints(variables, "PADDLE_TRAINER_ENDPOINTS", "PADDLE_TRAINER_IPS")
    if not endpoints:
        return None
    return Launch(
        launcher="PADDLE_TRAINER_ID",
        task=_count(variables, "PADDLE_TRAINER_ID"),
        tasks=len(endpoints),
        job=f"{endpoints[0][0]}:{endpoints[0][1]}",
        meeting=endpoints[0],
        task_is_node="PADDLE_TRAINER_ENDPOINTS" not in variables,
    )


def _paddle_servers(variables: Variables) -> Launch | None:
    servers = _paddle_endpoints(variables, "PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_PSERVER_IPS")
    if not servers:
        return None
    newer = "PADDLE_TRAINERS_NUM" in variables
    trainers = _count(variables, "PADDLE_TRAINERS_NUM" if newer else "PADDLE_TRAINERS")
    role = variables.get("PADDLE_TRAINING_ROLE") or variables.get("TRAINING_ROLE")
    if role == "TRAINER":
        task = _count({"PADDLE_TRAINER_ID": "0", **variables}, "PADDLE_TRAINER_ID")
        if task >= trainers:
            raise InputError(f"PADDLE_TRAINER_ID is {task}, and there are {trainers} trainers.")
    elif role == "PSERVER":
        host = variables.get("PADDLE_CURRENT_IP") or variables.get("POD_IP")
        port = variables.get("PADDLE_PORT") or variables.get("PADDLE_PSERVER_PORT", _FLUID_PORT)
        own = parse_endpoint(f"{host}:{port}", "PADDLE_CURRENT_IP") if servers[1:] else servers[0]
        if own not in servers:
            raise InputError(f"this server, {host}:{port}, is not in Paddle's list of servers.")
        task = trainers + servers.index(own)
    else:
        raise InputError(f"PADDLE_TRAINING_ROLE must be PSERVER or TRAINER, not {role!r}.")
    return Launch(
        launcher="PADDLE_TRAINING_ROLE",
        task=task,
        tasks=trainers + len(servers),
        servers=len(servers),
        job=f"{servers[0][0]}:{servers[0][1]}",
        # Trainers know only the servers' addresses.
        meeting=servers[0],
        greeter=trainers,
        task_is_node=True,
        strategy="ps",
    )


def _paddle_endpoints(variables: Variables, with_ports: str, without: str) -> list[Endpoint]:
    name = with_ports if variables.get(with_ports) else without
    suffix = "" if name == with_ports else f":{variables.get('PADDLE_PSERVER_PORT', _FLUID_PORT)}"
    entries = filter(None, map(str.strip, variables.get(name, "").split(",")))
    return [parse_endpoint(entry + suffix, name) for entry in entries]


def _count(variables: Variables, name: str) -> int:
    text = variables.get(name, "").strip()
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{name} must be a whole number from 0, not {text!r}.")
    return int(text)


def parse_endpoint(text: str, where: str) -> Endpoint:
    match = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", text.strip(), re.ASCII)
    if not match or not 0 < int(match[2]) < 65_535:
        raise InputError(f"{where} must give HOST:PORT, not {text!r}.")
    return match[1], int(match[2])


def derived_port(job: str) -> int:
    return DERIVED_PORTS[zlib.crc32(job.encode(errors="replace")) % len(DERIVED_PORTS)]
