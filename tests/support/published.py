"""Published reference values, as strings so that each keeps its printed precision."""

# Chapter 27, "Retropropagación": the worked example.
BOOK = {
    "a2": ["0.1"],
    "delta2": ["6.81e-2"],
    "delta1": ["-3.40e-2", "1.36e-2"],
    "dw2": [["7.15e-2"], ["6.95e-2"]],
    "dw1": [["1.02e-2", "-4.09e-3"], ["-1.02e-2", "4.09e-3"], ["1.02e-2", "-4.09e-3"]],
    "w2_new": [["-0.428"], ["0.269"]],
    "w1_new": [["0.510", "-0.104"], ["0.590", "1.50"], ["-0.190", "-0.204"]],
}

# The other bundled problems, computed with PyTorch in float64.
EXACT = {
    "example-as-printed": {
        "a2": ["0.04249274"],
        "delta2": ["0.03895820"],
        "delta1": ["-0.01947910", "-0.00779164"],
        "w2_new": ["-0.45909389", "-0.16026263"],
    },
    "exercise-1": {
        "a2": ["0.818498"],
        "delta2": ["-0.105124"],
        "delta1": ["-0.0078825"],
        "w2_new": ["-0.233503"],
        "w1_new": ["-0.507883", "0.384235"],
    },
    "exercise-2": {
        "a2": ["0.97340301", "0.47502081"],
        "delta2": ["0.00068859", "0.00622921"],
        "delta1": ["-0.00491451", "0.00214420"],
        "w2_new": ["0.10661042", "-0.74019958", "0.41693920", "0.45323859"],
        "w1_new": ["-0.48846118", "0.23859555", "0.69679529", "1.04502815"],
        "loss": "0.000666",
        "loss_after": "0.0909",
    },
}

# Matt Mazur, "A Step by Step Backpropagation Example".
MAZUR = (
    """
x: [0.05, 0.1]
y: [0.01, 0.99]
lr: 0.5
update_biases: false
layers:
  - {w: [[0.15, 0.25], [0.2, 0.3]], b: [0.35, 0.35], activation: sigmoid}
  - {w: [[0.4, 0.5], [0.45, 0.55]], b: [0.6, 0.6], activation: sigmoid}
""",
    {
        "a1": ["0.593269992", "0.596884378"],
        "a2": ["0.75136507", "0.772928465"],
        "loss": "0.298371109",
        "w2_new": ["0.35891648", "0.51130127", "0.408666186", "0.561370121"],
        "w1_new": ["0.149780716", "0.24975114", "0.19956143", "0.29950229"],
        "loss_after": "0.291027924",
    },
)

# Udacity's backpropagation exercise.
UDACITY = (
    """
x: [0.5, 0.1, -0.2]
y: 0.6
lr: 0.5
layers:
  - {w: [[0.5, -0.6], [0.1, -0.2], [0.1, 0.7]], activation: sigmoid}
  - {w: [[0.1], [-0.3]], activation: sigmoid}
""",
    {
        "dw2": ["0.00804047", "0.00555918"],
        "dw1": [
            "0.000177005547",
            "-0.000511178506",
            "3.54011093e-05",
            "-0.000102235701",
            "-7.08022187e-05",
            "0.000204471402",
        ],
    },
)

# Exercises that need a course's own conventions, each as a problem file and its answers.
COURSES = {
    # M. Negnevitsky's lecture slides for Artificial Intelligence (Pearson, 2002): XOR.
    "negnevitsky": (
        "x: [1, 1]\ny: [0]\nlr: 0.1\nlayers:\n"
        "  - {w: [[0.5, 0.9], [0.4, 1.0]], theta: [0.8, -0.1], activation: sigmoid}\n"
        "  - {w: [[-1.2], [1.1]], theta: [0.3], activation: sigmoid}",
        {
            "a1": ["0.5250", "0.8808"],
            "a2": ["0.5097"],
            "delta2": ["-0.1274"],
            "delta1": ["0.0381", "-0.0147"],
            "dw2": ["-0.0067", "-0.0112"],
            "dtheta1": ["-0.0038", "0.0015"],
            "w2_new": ["-1.2067", "1.0888"],
            "theta2_new": ["0.3127"],
            "theta1_new": ["0.7962", "-0.0985"],
            "w1_new": [["0.5038", "0.8985"], ["0.4038", "0.9985"]],
        },
    ),
    # The data of exercise 4.7 in T. Mitchell's Machine Learning. PyTorch gave the values.
    "mitchell": (
        "x: [[1, 0], [0, 1]]\ny: [1, 0]\nlr: 0.3\nmomentum: 0.9\nmode: online\nlayers:\n"
        "  - {w: [0.1, 0.1], b: 0.1, activation: sigmoid}\n"
        "  - w: 0.1\n    b: 0.1\n    activation: sigmoid",
        {
            "w1_new": ["0.100851", "0.100000"],
            "b1_new": ["0.100851"],
            "w2_new": ["0.118910"],
            "b2_new": ["0.134393"],
            "w1_new@2": ["0.101617", "0.098799"],
            "b1_new@2": ["0.100416"],
            "w2_new@2": ["0.113474"],
            "b2_new@2": ["0.124522"],
        },
    ),
    # A homework exercise on the delta rule. PyTorch gave the values.
    "bipolar": (
        "x: [[0, -1, 2, 1], [1, -2, 1, 0]]\ny: [1, -1]\nlr: 0.2\nmode: online\nlayers:\n"
        "  - {w: [1, -1, 1, 2], activation: bipolar_sigmoid}",
        {
            "w1_new": ["1.0000000", "-1.0000356", "1.0000712", "2.0000356"],
            "loss@2": "1.928712",
            "w1_new@2": ["0.9861259", "-0.9722873", "0.9861970", "2.0000356"],
        },
    ),
    # An exercise written for this project. PyTorch gave the values.
    "regularised": (
        "x: [[1, 2], [0, -1]]\ny: [[1, 0], [0, 1]]\nlr: 0.5\nloss: bce_sum\nl2: 0.2\nlayers:\n"
        "  - {w: [[0.3, -0.2], [0.1, 0.4]], b: [0, 0.1], activation: sigmoid}",
        {
            "loss": "1.553007",
            "grad_w1": [["-0.158770", "0.314094"], ["-0.605051", "0.995409"]],
            "grad_b1": ["0.048740", "0.046873"],
            "w1_new": [["0.379385", "-0.357047"], ["0.402526", "-0.097705"]],
        },
    ),
    # Matt Mazur's example, which gives a gradient.
    "mazur": (MAZUR[0], {"grad_w2": [["0.082167041", "_"], ["_", "_"]]}),
}
