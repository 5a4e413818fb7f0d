import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { Mask } from "../../../../src/config/secrets/mask.ts";
import { AnswerStore } from "../../../../src/transports/stdio/npx/answer-store.ts";
import { answerOf, projectStamp, stillHolds } from "../../../../src/transports/stdio/npx/answer.ts";
import { keyOf, questionOf } from "../../../../src/transports/stdio/npx/question.ts";
import { createLog } from "../../../../src/util/log.ts";
import { install, PACKAGE, writePackage } from "../../../support/npx.js";
import { readText, scratch, write } from "../../../support/world.js";

/** A project in a folder of projects, and what npm reports of a package in its cache. */
function asked(variables, reported) {
  const [HOME, parent, cache] = [scratch(), scratch(), scratch()];
  const cwd = join(parent, "project");
  mkdirSync(cwd);
  install(cache, "1.0.0");
  write(join(HOME, ".npmrc"), "registry=${REGISTRY}");
  const launch = { command: "npx", args: ["-y", PACKAGE], cwd, env: {}, launcher: { PATH: process.env.PATH, HOME } };
  const question = questionOf(launch);
  const set = {
    PATH: [join(cache, "node_modules", ".bin"), process.env.PATH].join(delimiter),
    npm_config_userconfig: join(HOME, ".npmrc"),
    npm_config_global_prefix: join(HOME, "global"),
    ...variables,
  };
  const report = { shell: "sh", args: ["-c", "'notes'"], cwd, variables: set, ...reported };
  const answer = answerOf(report, question, projectStamp(question), 1);
  return { HOME, parent, cwd, cache, launch, question, answer };
}

test.for(
  Object.entries({
    "an install in the project": ({ cwd }) => install(cwd, "2.0.0"),
    "an install above it": ({ parent }) => install(parent, "2.0.0"),
    "a bin of the project's own": ({ cwd }) => writePackage(cwd, "2.0.0"),
    "the project's .npmrc": ({ cwd }) => write(join(cwd, ".npmrc"), "tag=next"),
    "the user's .npmrc": ({ HOME }) => write(join(HOME, ".npmrc"), "tag=next"),
    "a variable that an .npmrc names": ({ question }) => (question.env.REGISTRY = "http://registry.test/"),
    "a new value of a secret in an option": ({ question }) => question.request.options.push("--registry=http://a:b@c/"),
    "a global install": ({ HOME }) => writePackage(join(HOME, "global/lib/node_modules", PACKAGE), "2.0.0"),
    "an update in npm's cache": ({ cache }) => writePackage(join(cache, "node_modules", PACKAGE), "1.0.10"),
    "clearing npm's cache": ({ cache }) => rmSync(cache, { recursive: true }),
  }),
)("an answer outlasts work in the project, but not %s", ([, change]) => {
  const world = asked();
  write(join(world.cwd, "index.js"), "");
  expect(stillHolds(world.answer, world.question)).toBe(true);
  change(world);
  expect(stillHolds(world.answer, world.question)).toBe(false);
});

test("npm is asked anew for another Node or setting, but not for other arguments or variables", () => {
  const { launch, question } = asked();
  const keyWith = (change) => keyOf(questionOf({ ...launch, ...change }));
  const bin = scratch();
  symlinkSync("/bin/sh", join(bin, "node"));
  expect(keyWith({ args: [...launch.args, "a"], env: { API_KEY: "1" } })).toBe(keyOf(question));
  expect(keyWith({ env: { npm_config_tag: "next" } })).not.toBe(keyOf(question));
  expect(keyWith({ env: { PATH: [bin, process.env.PATH].join(delimiter) } })).not.toBe(keyOf(question));
});

test("a program that npm runs in a shell of the user's choice, or in another folder, is left to npx", () => {
  expect(asked().answer.program).toMatchObject({ label: `${PACKAGE}@1.0.0` });
  expect(asked({}, { shell: "/bin/zsh" }).answer.program).toBeUndefined();
  expect(asked({}, { cwd: "/monorepo/packages/app" }).answer.program).toBeUndefined();
});

test.for([
  [{ npm_config_registry: "https://registry.test/api/npm/team-packages/" }, true],
  [{ npm_config_registry: "https://user:s3cr3tXq9@registry.test/" }, false],
  [{ npm_config_registry: "https://registry.test/s3cr3tXq9/team/" }, false],
  [{ npm_config_registry: "https://registry.test/?key=s3cr3tXq9" }, false],
  [{ npm_config_https_proxy: "http://user:s3cr3tXq9@proxy.test:3128" }, false],
  [{ npm_config_metrics_registry: "https://registry.test/" }, true],
  [{ npm_config_global_prefix: "/usr", npm_config_global_ignore_file: "/usr/etc/npmignore" }, true],
  [{ npm_config_userconfig: "/home/me/.npmrc", npm_config_unknown: "/home/me/.unknown" }, true],
  [{ npm_config_userconfig: "/.npmrc", npm_config_unknown: "/s3cr3tXq9" }, false],
  [{ npm_config_unknown: "s3cr3tXq9" }, false],
  [{ npm_config_cache: "/cache/of-the-entry-s3cr3t" }, false],
])("whether an answer with %j is stored is %s", ([variables, isStored]) => {
  const { answer } = asked(variables);
  const folder = scratch();
  const open = () => new AnswerStore(folder, createLog("silent"));
  const store = open();
  store.set("key", answer, new Mask(["of-the-entry-s3cr3t"]));
  expect(store.get("key")).toEqual(answer);
  expect(open().get("key").program).toEqual(isStored ? answer.program : undefined);
  expect(readText(join(folder, readdirSync(folder)[0]))).not.toContain("s3cr3t");
});

test.for(["{", '{"version":2}', '{"version":1,"stamp":1}'])("the stored answer %s counts as none", (content) => {
  const folder = scratch();
  write(join(folder, "key.json"), content);
  expect(new AnswerStore(folder, createLog("silent")).get("key")).toBeUndefined();
});
