import { createWriteStream, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import type { Runtime } from "../config/runtime.js";
import type { Events } from "../mounts/events.js";
import { type Bytes, concat, oneLine } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { Fault, messageOf } from "../util/fault.js";

const FLUSH_MS = 50;

/** Appends a JSON line for each call and each write. Returns what closes the file. */
export function keepAudit(file: string, events: Events, { settings, log }: Runtime): () => Promise<void> {
  let fd: number;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    fd = openSync(file, "a", 0o600);
  } catch (error) {
    throw new Fault("storage_failed", `cannot open the audit log: ${messageOf(error)}`);
  }
  let stream = open();
  let batch: Bytes[] = [];

  /** A stream takes no writes after an error, and the disk may have room again later. */
  function open() {
    return createWriteStream("", { fd, autoClose: false }).once("error", (error) => {
      log.error(`lines of the audit log were lost: ${error.message}`);
      stream = open();
    });
  }
  function flush() {
    if (stream.writableLength > settings.maxBacklog)
      log.error("lines of the audit log were lost: the disk does not keep up");
    else if (batch.length) stream.write(batch.join(""), "latin1");
    batch = [];
  }
  function add(type: string, event: object, given?: Json) {
    if (!batch.length) setTimeout(flush, FLUSH_MS);
    const line = Json.of({ time: new Date().toISOString(), type, ...event });
    batch.push(concat`${oneLine((given ? line.with({ arguments: given }) : line).text)}\n`);
  }

  events.on("write", (event) => add("write", event));
  events.on("call", (event, { params, target }) => {
    const given = settings.auditArguments ? params.get("arguments") : undefined;
    add("call", event, given && target.mount.entry.mask.json(given));
  });
  return () => {
    flush();
    return new Promise((resolve) => stream.close(() => resolve()));
  };
}
