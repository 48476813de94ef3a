import time

from tqdm import tqdm

for epoch in range(2):
    for step in (bar := tqdm(range(4), desc=f"epoch {epoch}")):
        time.sleep(0.12)
        bar.set_postfix(loss=1 / (1 + step + 4 * epoch), lr=3e-5)
for _ in tqdm(range(3), desc="model.safetensors", unit="B", unit_scale=True):
    time.sleep(0.12)
