import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from netanom.core.errors import InputError
from netanom.network.formats.by_content import is_topology
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing

RING = route(nx.cycle_graph("1234").to_directed())  # It has as many links as flows.
ABILENE = load_routing(NetworkOptions())


def triplets(matrix, first):
    rows, columns = np.nonzero(matrix)
    return np.c_[rows + first, columns + first, matrix[rows, columns]]


WRITERS = {
    "a.txt": np.savetxt,
    "trailing.csv": lambda path, a: np.savetxt(path, a, "%g", ",", newline=",\n"),
    "european.csv": lambda path, a: pd.DataFrame(a).to_csv(path, sep=";", decimal=",", header=False, index=False),
    "pandas.csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    "a.npy": np.save,
    "sparse.npz": lambda path, a: sparse.save_npz(path, sparse.csr_array(a)),
    "a.mat": lambda path, a: io.savemat(path, {"A": sparse.csc_array(a), "n": 4}),
    "from-0.txt": lambda path, a: np.savetxt(path, triplets(a, 0), "%g"),
    "from-1.txt": lambda path, a: np.savetxt(path, triplets(a, 1), "%g"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_is_read_either_way_round_and_its_links_are_named(tmp_path, name, turned):
    matrix = RING.matrix.toarray()
    WRITERS[name](tmp_path / name, matrix.T if turned else matrix)
    routing = load_routing(NetworkOptions(routing=tmp_path / name))
    assert np.array_equal(routing.matrix.toarray(), matrix)
    assert (routing.links, routing.flows, routing.files) == (RING.links, RING.flows, (tmp_path / name,))


@pytest.mark.parametrize("turned", [False, True])
def test_zhangs_triplets_bring_their_names(tmp_path, turned):
    lines = ["# routing matrix"]
    for link, flow, share in triplets(ABILENE.matrix.toarray(), 0).astype(int):
        names, places = [ABILENE.links[link], ABILENE.flows[flow]], [link + 1, flow + 1]
        words = [*names[::-1], *places[::-1]] if turned else [*names, *places]
        lines.append(" ".join(map(str, [*words, share])).replace(">", ","))
    (tmp_path / "A").write_text("\n".join(lines))
    routing = load_routing(NetworkOptions(topology=tmp_path / "A"))
    assert (routing.links, routing.flows) == (ABILENE.links, ABILENE.flows)
    assert (routing.matrix != ABILENE.matrix).nnz == 0
    assert is_topology(tmp_path / "A")


def test_labels_are_kept_wherever_their_column_stands(tmp_path):
    table = pd.DataFrame(
        ABILENE.matrix.toarray(), columns=[flow.upper().replace(">", " -> ") for flow in ABILENE.flows]
    )
    table.assign(link=ABILENE.links, remarks="checked").to_csv(tmp_path / "a.csv", index=False)
    routing = load_routing(NetworkOptions(routing=tmp_path / "a.csv"))
    assert (routing.links, routing.flows) == (ABILENE.links, ABILENE.flows)
    frame = pd.DataFrame(ABILENE.matrix.toarray(), ABILENE.links, ABILENE.flows).T
    assert load_routing(NetworkOptions(routing=frame)).links == ABILENE.links


def test_a_topology_beside_the_matrix_names_its_nodes_and_gives_capacities():
    routing = load_routing(NetworkOptions(topology="abilene", routing=ABILENE.matrix.T))
    assert (routing.links, routing.flows, routing.graph) == (ABILENE.links, ABILENE.flows, None)
    assert np.array_equal(routing.capacity, ABILENE.capacity, equal_nan=True)
    with pytest.raises(InputError, match="144 flows, but the 23 nodes"):
        load_routing(NetworkOptions(topology="geant", routing=ABILENE.matrix))
    with pytest.raises(InputError, match="in another order"):
        load_routing(NetworkOptions(topology=nx.cycle_graph(12), routing=ABILENE.matrix))


def test_the_numbers_that_pandas_puts_around_a_small_matrix_are_no_shares(tmp_path):
    backbone = route(nx.path_graph("123").to_directed()).matrix.toarray()[:4]
    pd.DataFrame(backbone.T).to_csv(tmp_path / "a.csv")
    assert np.array_equal(load_routing(NetworkOptions(routing=tmp_path / "a.csv")).matrix.toarray(), backbone)


@pytest.mark.parametrize("matrix", [[[0, 1, 0, 0], [0, 0, 1, 0]], [[0, 1, 0, 0]]])
@pytest.mark.parametrize("turned", [False, True])
def test_pandas_numbers_of_one_or_two_links_are_no_shares(tmp_path, matrix, turned):
    pd.DataFrame(np.transpose(matrix) if turned else matrix).to_csv(tmp_path / "a.csv")
    routing = load_routing(NetworkOptions(routing=tmp_path / "a.csv"))
    assert np.array_equal(routing.matrix.toarray(), matrix) and routing.links[0] == "1>2"


def test_backbone_links_without_self_flows():
    between = [index for index in range(144) if index % 13]
    routing = load_routing(NetworkOptions(topology="abilene", routing=ABILENE.matrix.toarray()[2:30, between].T))
    assert routing.flows == tuple(ABILENE.flows[index] for index in between)
    assert routing.matrix.shape == (28, 132) and "CHINng>IPLSng" in routing.links


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,0,0\n0,0,2,0\n", "line 2, column 3: 2 is not a share"),
        ("0,1,0,0\n0,,1,0\n", "line 2, column 2: an empty cell"),
        ("0,1,0,0\n0,-1,1,0\n", "-1 is not a share"),
        ("0,0,0,0\n0,0,0,0\n", "routes no flow"),
        ("1 2 1\n2 3 1\n1 2 1\n", "entry 3, repeats"),
        ("1 2 1\n2 99999999999 1\n", "over the limit"),
        ("link,A>B,B>A\nx,1,0\nx,0,1\n", 'more than one link named "x"'),
        ("0,0,1,0,0\n1,0,0,1,0\n", "first column may be shares, or only number the rows"),
        ("0,1\n0,0\n1,0\n0,1\n0,0\n", "first row may be shares, or only number the columns"),
        ("a,b\nc,d\n", "no numbers"),
    ],
)
def test_bad_matrices_get_a_message_with_the_place(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_routing(NetworkOptions(routing=tmp_path / "a.csv"))


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickled"):
        load_routing(NetworkOptions(routing=tmp_path / "a.npy"))


@pytest.mark.parametrize("name", ["A-matrix.txt", "abilene_rm.csv"])
def test_real_abilene_matrices_equal_ours(data, name):
    routing = load_routing(NetworkOptions(topology="abilene", routing=data / "formats/tables" / name))
    assert routing.links == ABILENE.links and (routing.matrix != ABILENE.matrix).nnz == 0


@pytest.mark.parametrize(("name", "links"), [("geant_rm.csv", 97), ("Geant_routing_table.mat", 120)])
def test_real_geant_matrices_have_the_bundled_backbone(data, name, links):
    routing = load_routing(NetworkOptions(routing=data / "formats/tables" / name))
    bundled = load_routing(NetworkOptions(topology="geant"))
    assert routing.matrix.shape == (links, 529) and routing.flows == bundled.flows
    backbone = nx.DiGraph(link.split(">") for link in routing.links if ">" in link)
    assert nx.is_isomorphic(backbone, bundled.graph)  # geant_rm.csv numbers the nodes in its own way.
