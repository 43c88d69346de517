from typer import echo

from dermaflow.cli import options


def check(
    graph: options.GraphName = "default",
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
) -> None:
    """Validate a graph and draw it, without starting anything.

    Finds unknown types and settings, ports of the wrong kind, missing inputs and cycles, and names
    the file, line and key of each. `run` makes the same checks first.

    \b
    dermaflow check my-room.yaml
    dermaflow check --profile folder --set camera.path=photos
    """
    from dermaflow.cli import graphs
    from dermaflow.runtime.graph import Graph, Link
    from dermaflow.runtime.hosts import read_hosts

    draft = graphs.adjust(graphs.read_graph(graph), profile, assignments)
    hosts, checked = read_hosts(draft), Graph(draft)
    drawn: set[str] = set()

    def draw_below(name: str, indent: str) -> None:
        drawn.add(name)
        links: list[Link] = [link for link in checked.links if link.sender == name]
        for link in links:
            last = link is links[-1]
            new = link.reader not in drawn and not link.control
            arrow = "╌╌" if link.control else "──"
            reader = f"{link.reader}.{link.input}"
            about = f" ({checked.nodes[link.reader].type_name})" if new else ""
            how = "control" if link.control else link.delivery
            echo(f"{indent}{'└' if last else '├'}{arrow} {link.output} [{how}] {reader}{about}")
            if new:
                draw_below(link.reader, indent + ("    " if last else "│   "))

    for name, spec in checked.nodes.items():
        if name not in drawn:
            echo(f"{name} ({spec.type_name})")
            draw_below(name, "")
    for host, entry in hosts.items():
        echo(f"Host {host} at {entry.address}: {', '.join(entry.nodes) or 'the other nodes'}")
    echo(f"\nThe graph is valid: {len(checked.nodes)} nodes, {len(checked.links)} links.")
