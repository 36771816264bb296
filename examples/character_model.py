"""Learn which letter follows each three in Spanish verbs, and then sample words."""

import numpy as np

import nn

TEXT = """
    cantar contar cortar cerrar cambiar caminar cocinar comprar comentar contestar calentar
    saltar saludar sentar soltar sumar restar estudiar esperar escuchar explicar entrar empezar
    pensar pasar pesar pintar preguntar preparar presentar probar mirar mandar marcar montar
    trabajar tratar terminar tomar tocar tardar llamar llevar llegar llorar levantar lavar
    comer correr coser beber deber vender entender aprender responder romper meter temer perder
    vivir subir partir repartir recibir escribir describir decidir dividir sentir mentir salir
"""
WORDS = sorted(set(TEXT.split()))
ALPHABET = [".", *sorted(set("".join(WORDS)))]  # "." marks the start and the end of a word
CONTEXT_LENGTH = 3

sequences = [[ALPHABET.index(c) for c in f"{'.' * CONTEXT_LENGTH}{word}."] for word in WORDS]
windows = np.concatenate(
    [np.lib.stride_tricks.sliding_window_view(s, CONTEXT_LENGTH + 1) for s in sequences]
)
x, y = windows[:, :-1], windows[:, -1]

model = nn.Sequential(
    nn.Embedding(len(ALPHABET), 8, seed=0),
    nn.Flatten(),
    nn.Linear(8 * CONTEXT_LENGTH, 64, bias=False, seed=1),
    nn.BatchNorm1d(64),
    nn.Tanh(),
    nn.Linear(64, len(ALPHABET), seed=2),
)
optimizer = nn.Adam(model.parameters(), lr=0.02)
history = nn.fit(model, x, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=150)


def sample_word(rng):
    indices = [0] * CONTEXT_LENGTH
    while True:
        logits = model.predict([indices[-CONTEXT_LENGTH:]])[0]
        indices.append(rng.choice(len(ALPHABET), p=nn.Softmax().predict(logits)))
        if indices[-1] == 0:
            return "".join(ALPHABET[index] for index in indices).strip(".")


rng = np.random.default_rng(0)
samples = [sample_word(rng) for _ in range(20)]
print(f"loss: {history.loss[0]:.2f} at first, {history.loss[-1]:.2f} at the end")
print("new words:", *(word for word in samples if word not in WORDS))
