// The Dockerfile's steps without Docker, and two daemons behind nginx.
import { execFile, execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, join, posix } from "node:path";
import { promisify } from "node:util";
import { validate } from "dockerfile-utils";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "./support/client.js";
import { daemon, firstLine, fixture, inRepo, scratch, workspace, write } from "./support/world.js";
import { freePort } from "./support/port.js";

const dockerfile = readFileSync(inRepo("Dockerfile"), "utf8");

function own(child) {
  const exited = once(child, "exit");
  onTestFinished(async () => void (child.kill(), await exited));
  return child;
}

test("the Dockerfile passes its linter", () => expect(validate(dockerfile)).toEqual([]));

/** Carries out the COPY and RUN steps, each stage in a folder of its own. What comes from the base images is left out. */
async function build(folder) {
  const context = join(folder, "context");
  for (const [, path] of readFileSync(inRepo(".dockerignore"), "utf8").matchAll(/^!(.*)$/gm))
    cpSync(inRepo(path), join(context, path), { recursive: true });
  const image = { env: {} };
  let cwd;
  for (const [, step, text] of dockerfile.replaceAll("\\\n", "").matchAll(/^([A-Z]+) (.*)$/gm)) {
    const words = text.split(/ +/);
    if (step === "FROM")
      mkdirSync(join((image.root = join(folder, words[2] ?? "last")), "usr/local/bin"), { recursive: true });
    else if (step === "WORKDIR") mkdirSync((cwd = join(image.root, text)), { recursive: true });
    else if (step === "ENV") Object.assign(image.env, Object.fromEntries(words.map((pair) => pair.split("="))));
    else if (step === "RUN" && !text.startsWith("apt-get"))
      await promisify(execFile)("sh", ["-c", text], { cwd, env: { ...process.env, npm_config_offline: "true" } });
    else if (step === "COPY" && words[0] !== "--from=uv") {
      const from = words[0].startsWith("--from=") ? join(folder, words.shift().slice(7)) : context;
      const to = words.pop();
      for (const path of words)
        cpSync(join(from, path), join(cwd, to, to.endsWith("/") ? basename(path) : ""), {
          recursive: true,
          verbatimSymlinks: true,
        });
    } else image[step] = text;
  }
  return image;
}

test("the image's own steps give a daemon that runs as another user than root", { timeout: 180_000 }, async () => {
  const folder = scratch();
  chmodSync(folder, 0o755);
  const { root, env: imageEnv, ENTRYPOINT, CMD, HEALTHCHECK, USER } = await build(folder);
  const inImage = Object.entries(imageEnv).map(([name, value]) => [
    name,
    posix.isAbsolute(value) ? join(root, value) : value,
  ]);
  const user = process.getuid() === 0 ? { uid: 54_321, gid: 54_321 } : {};
  // A Node under root's home is out of that user's reach, and one with libraries beside it cannot be moved.
  const reachable = spawnSync(process.execPath, ["-v"], user).status === 0;
  (reachable ? symlinkSync : cpSync)(process.execPath, join(root, "usr/local/bin/node"));
  const env = {
    ...Object.fromEntries(inImage),
    PATCHBAY_HOST: "127.0.0.1",
    PATCHBAY_PORT: await freePort(),
    PATH: join(root, "usr/local/bin"),
  };
  const options = { env, cwd: root, encoding: "utf8", ...user };
  const [init, , program, ...args] = [...JSON.parse(ENTRYPOINT), ...JSON.parse(CMD)];
  expect([init, USER]).toEqual(["tini", "node"]);
  write(
    join(root, "tools.mjs"),
    'export default { tools: [{ name: "uid", execute: () => String(process.getuid()) }] }',
  );
  const config = write(join(root, "mcp.json"), { m: { module: "tools.mjs" } });
  const [checker, ...check] = JSON.parse(HEALTHCHECK.split("CMD ")[1]);
  expect(spawnSync(checker, check, options).status).toBe(1);
  await firstLine(own(spawn(program, [...args, "--config", config, "--list-timeout", "60s"], options)).stdout);
  expect(spawnSync(checker, check, options).status).toBe(0);
  const client = await new Client(
    `http://127.0.0.1:${env.PATCHBAY_PORT}`,
    execFileSync(program, ["token"], options).trim(),
    "modern",
  ).open();
  expect(await client.ask("m__uid")).toBe(options.uid ?? process.getuid());
});

test.runIf(!spawnSync("nginx", ["-v"]).error)(
  "behind nginx a workspace keeps its daemon, streams flow, and modern clients outlive a daemon",
  async () => {
    const env = { PATCHBAY_TOKEN: "the-same-for-both" };
    const daemons = await Promise.all(["0", "1"].map((tag) => daemon({ s: fixture({ tag }) }, { env })));
    const [folder, port] = [scratch(), await freePort()];
    const site = readFileSync(inRepo("deploy/nginx.conf"), "utf8").replace(
      /:742(\d)/g,
      (_, index) => `:${[port, ...daemons.map((each) => each.port)][index]}`,
    );
    const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
      .map((name) => `${name}_temp_path ${name};`)
      .join("");
    const config = write(
      join(folder, "nginx.conf"),
      `daemon off; master_process off; pid pid; events {} http { access_log off; ${paths} ${site} }`,
    );
    own(spawn("nginx", ["-p", folder, "-c", config, "-e", "stderr"], { stdio: "ignore" }));
    const url = `http://127.0.0.1:${port}`;
    await expect
      .poll(() =>
        fetch(`${url}/healthz`).then(
          ({ ok }) => ok,
          () => false,
        ),
      )
      .toBe(true);

    const folders = Array.from({ length: 24 }, () => workspace());
    const connect = (era) =>
      Promise.all(
        folders.map((path) => new Client(url, env.PATCHBAY_TOKEN, era, { query: { workspace: path } }).open()),
      );
    const tagsOf = (clients) => Promise.all(clients.map(async (client) => (await client.ask("s__whoami")).tag));
    const [legacy, modern] = [await connect("legacy"), await connect("modern")];
    const tags = await tagsOf(legacy);
    expect([new Set(tags).size, await tagsOf(modern)]).toEqual([2, tags]);

    // The notice arrives although its call never ends.
    const code =
      'context.send({ method: "notifications/progress", params: { progressToken: context.meta.progressToken, progress: 1 } }); await new Promise(() => {})';
    const streaming = modern[tags.indexOf("1")];
    expect(
      (
        await streaming.round(
          "tools/call",
          { name: "s__run", arguments: { code } },
          { meta: { progressToken: 1 }, until: () => true },
        )
      ).events,
    ).toHaveLength(1);
    onTestFinished(() => streaming.hangUp());

    daemons[0].child.kill();
    await daemons[0].child.exited;
    expect(new Set(await tagsOf(modern))).toEqual(new Set(["1"]));
    expect((await legacy[tags.indexOf("0")].request("ping")).status).toBe(404);
  },
);
