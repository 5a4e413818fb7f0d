import type { Readable } from "node:stream";

/** Gathers a stream into one buffer, reading it in flowing mode. `done` is not called if the stream breaks. */
export function gather(stream: Readable, done: (body: Buffer) => void): void {
  const chunks: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => chunks.push(chunk));
  stream.on("end", () => {
    const all = chunks.splice(0);
    done(all.length === 1 ? all[0]! : Buffer.concat(all));
  });
}
