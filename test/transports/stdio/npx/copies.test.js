import { rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { Copies } from "../../../../src/transports/stdio/npx/copies.ts";
import { readRequest } from "../../../../src/transports/stdio/npx/request.ts";
import { createLog } from "../../../../src/util/log.ts";
import { install, PACKAGE } from "../../../support/npx.js";
import { readText, scratch, write } from "../../../support/world.js";

function installFrom(integrity, folder, version = "2.0.0") {
  rmSync(folder, { recursive: true, force: true });
  install(folder, version);
  const packages = { [`node_modules/${PACKAGE}`]: { integrity } };
  write(join(folder, "node_modules", ".package-lock.json"), JSON.stringify({ packages }));
}

const pathOf = (folder) => [join(folder, "node_modules", ".bin"), "/usr/bin"].join(delimiter);

/** Two copies of one version, of which the first has run. Each `chosenFor` is that of a new daemon. */
function twoCopies() {
  const [cache, file] = [join(scratch(), "_npx"), join(scratch(), "copies.json")];
  const [first, second] = [join(cache, "a"), join(cache, "b")];
  for (const folder of [first, second]) installFrom("sha512-one", folder);
  const chosenFor = (folder, spec = PACKAGE) =>
    new Copies(file, createLog("silent")).first({ variables: { PATH: pathOf(folder) } }, readRequest([spec])).variables
      .PATH;
  chosenFor(first);
  return { file, first, second, chosenFor };
}

test.for(
  Object.entries({
    "its removal": ({ first }) => rmSync(first, { recursive: true }),
    "its update in place": ({ first }) => installFrom("sha512-one", first, "3.0.0"),
    "a new version": ({ second }) => installFrom("sha512-one", second, "3.0.0"),
    "another registry's package": ({ second }) => installFrom("sha512-two", second),
    "damage to the record": ({ file }) => write(file, "{"),
  }),
)("the first copy of a version runs, until %s", ([, change]) => {
  const world = twoCopies();
  expect(world.chosenFor(world.second)).toBe(pathOf(world.first));
  change(world);
  expect(world.chosenFor(world.second)).toBe(pathOf(world.second));
});

test("a project's own copy runs, and so does that of another request", () => {
  const { second, chosenFor } = twoCopies();
  const project = scratch();
  installFrom("sha512-one", project);
  expect(chosenFor(project)).toBe(pathOf(project));
  expect(chosenFor(second, `${PACKAGE}@latest`)).toBe(pathOf(second));
});

test("the record does not grow with every release of a package that is updated in place", () => {
  const { file, first, chosenFor } = twoCopies();
  const earlier = Array.from({ length: 1000 }, (_, index) => [`release-${index}`, join(first, "node_modules")]);
  write(file, JSON.stringify({ version: 1, copies: Object.fromEntries(earlier) }));
  chosenFor(first);
  const keys = Object.keys(JSON.parse(readText(file)).copies);
  expect([keys.length, keys[0]]).toEqual([1000, "release-1"]);
});
