// The large messages that bulk-server.js sends and takes.
import { imageResult, records, recordsResult } from "./payloads.js";

const MiB = 2 ** 20;
const blocks = (make) => Array.from({ length: 150_000 }, (_, index) => make(index));
const textBlocks = () => blocks((index) => ({ type: "text", text: `line ${index} of the output` }));

/** Objects that serve as a call's arguments and as its result alike. */
export const PAYLOADS = {
  text: { title: "256 KiB of JSON in a string", make: () => recordsResult(MiB / 4) },
  records: { title: "1 MiB of JSON records", make: () => ({ content: [], structuredContent: { rows: records(MiB) } }) },
  manyRecords: {
    title: "10 MiB of JSON records",
    make: () => ({ content: [], structuredContent: { rows: records(10 * MiB) } }),
  },
  blob: { title: "4 MiB of base64", make: () => imageResult(4 * MiB) },
};

/** Each is a tool, and makes its result. */
export const RESULTS = {
  ...Object.fromEntries(Object.entries(PAYLOADS).map(([name, { make }]) => [name, make])),
  blocks: () => ({ content: textBlocks() }),
  failedBlocks: () => ({ content: textBlocks(), isError: true }),
  links: () => ({
    content: blocks((index) => ({ type: "resource_link", uri: `file:///notes/${index}.md`, name: `${index}.md` })),
  }),
  structured: () => ({ content: [], structuredContent: { rows: records(12 * MiB) } }),
};

/** Each is a tool that writes a line to one of its server's streams for a second. */
export const FLOODS = {
  info: { stream: "stdout", line: "[INFO] handled a request" },
  infoOnStderr: { stream: "stderr", line: "[INFO] handled a request" },
  dated: { stream: "stdout", line: "[2026-01-01 12:00:00] handled a request" },
  dicts: { stream: "stdout", line: "{'level': 'info', 'id': 1}" },
  cutJson: { stream: "stdout", line: '{"level":"info","request":{"id":1,"error":' },
  jsonLog: { stream: "stdout", line: '{"level":"info","msg":"handled a request"}' },
  dots: { stream: "stdout", line: "." },
};
