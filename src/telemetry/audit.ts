import { createWriteStream, openSync } from "node:fs";
import { dirname } from "node:path";
import type { Runtime } from "../config/runtime.js";
import { type EndedCall, outcomeOf } from "../mounts/calls/ended.js";
import type { Events } from "../mounts/events.js";
import { type Bytes, concat, detached, oneLine } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { Fault, messageOf } from "../util/fault.js";
import { makeFolder } from "../util/folders.js";
import { type NewRecord, timeNow } from "./record.js";

const FLUSH_MS = 50;

interface AuditLog {
  add(record: NewRecord, ended: EndedCall): void;
  close(): Promise<void>;
}

/** Appends a JSON line for each write, and for the record of each call that has passed its checks. */
export function keepAudit(file: string, events: Events, { settings, log }: Runtime): AuditLog {
  let fd: number;
  try {
    makeFolder(dirname(file));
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
  function add(event: object, given?: Json) {
    if (!batch.length) setTimeout(flush, FLUSH_MS);
    const line = Json.of(event);
    batch.push(concat`${given ? detached(oneLine(line.with({ arguments: given }).text)) : line.text}\n`);
  }

  events.on("write", (event) => add({ time: timeNow(), type: "write", ...event }));
  return {
    add({ time, sessionId, method, ms }, { stage, target, asked, reply }) {
      if (stage === "unchecked" || !target) return;
      const { name: server, mask } = target.mount.entry;
      // A record's names are cut, and padding must not hide from an audit what was read.
      const named = method === "tools/call" ? { tool: target.name } : { name: mask.text(target.name) };
      const given = settings.auditArguments ? asked.params.get("arguments") : undefined;
      const line = { time, type: "call", sessionId, server, method, ...named, ms, outcome: outcomeOf(reply) };
      add(line, given && mask.json(given));
    },
    close() {
      flush();
      return new Promise((resolve) => stream.close(() => resolve()));
    },
  };
}
