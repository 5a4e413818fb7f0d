import { readdirSync } from "node:fs";

export const HEAP_FLAGS = ["--expose-gc", "--import", new URL("../fixtures/heap.js", import.meta.url).href];

/** The MiB that a daemon started with HEAP_FLAGS holds after a collection. */
export function liveMiB(child) {
  return new Promise((resolve) => {
    const read = (chunk) => {
      const bytes = /live (\d+)/.exec(chunk)?.[1];
      if (!bytes) return;
      child.stdout.off("data", read);
      resolve(Number(bytes) / 2 ** 20);
    };
    child.stdout.on("data", read);
    child.kill("SIGUSR2");
  });
}

export const openFiles = (pid) => (process.platform === "linux" ? readdirSync(`/proc/${pid}/fd`).length : 0);
