import { existsSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import type { Logger } from "pino";
import { load, store } from "../../../state/store.js";
import { digest } from "../../../util/hash.js";
import { logFailure } from "../../../util/log.js";
import { checker, mapOf, open, text } from "../../../util/schema.js";
import { labelOf, textOf } from "./answer.js";
import type { Report } from "./preloaded.js";
import { isUnpinned, nameOf, type NpxRequest } from "./request.js";

/** How many versions are recorded. The oldest record goes first. */
const KEPT = 1000;

const checkCopies = checker(open({ copies: mapOf(text) }, "copies"));

/** The hash of the tarball that npm has installed in a `node_modules`, if it has noted one. */
function integrityOf(modules: string, name: string): unknown {
  try {
    return JSON.parse(textOf(join(modules, ".package-lock.json"))).packages[`node_modules/${name}`].integrity;
  } catch {
    // npm has left no such note.
    return undefined;
  }
}

/** Two registries may have different packages of one name and version. */
function areAlike(name: string, ...modules: [string, string]): boolean {
  const [label, otherLabel] = modules.map((each) => labelOf(join(each, name, "package.json")));
  const [hash, otherHash] = modules.map((each) => integrityOf(each, name));
  return label === otherLabel && (!hash || !otherHash || hash === otherHash);
}

/**
 * Holds each version of an unpinned package to the copy in npm's cache that ran first. An update beside a running server
 * makes a second copy, and npm may name either later. A server that keeps data among its own files would lose it.
 */
export class Copies {
  constructor(
    private readonly file: string,
    private readonly log: Logger,
  ) {}

  /** The same report, of the first copy of its package. */
  first(report: Report, request: NpxRequest): Report {
    const [bin = "", ...path] = report.variables.PATH?.split(delimiter) ?? [];
    const modules = dirname(bin);
    const cache = dirname(dirname(modules));
    const name = nameOf(request.spec);
    const label = labelOf(join(modules, name, "package.json"));
    if (!isUnpinned(request) || basename(cache) !== "_npx" || !label) return report;
    const key = digest([cache, request.spec, label]);
    const copies = this.#read();
    const first = copies[key];
    if (first && areAlike(name, first, modules)) {
      const PATH = [join(first, ".bin"), ...path].join(delimiter);
      return { ...report, variables: { ...report.variables, PATH } };
    }
    this.#write({ ...copies, [key]: modules });
    return report;
  }

  /** The `node_modules` of each version's copy. */
  #read(): Record<string, string> {
    try {
      return load(this.file, checkCopies)?.copies ?? {};
    } catch (error) {
      this.log.warn(
        `${this.file} cannot be read and is begun anew, so an npx server may miss data that it kept in its package`,
      );
      return logFailure(this.log, "the copies of npx packages were not read")(error) ?? {};
    }
  }

  #write(all: Record<string, string>): void {
    const installed = Object.entries(all).filter(([, modules]) => existsSync(modules));
    const copies = Object.fromEntries(installed.slice(-KEPT));
    try {
      store(this.file, { copies }, false);
    } catch (error) {
      logFailure(this.log, "the copy of an npx package was not stored")(error);
    }
  }
}
