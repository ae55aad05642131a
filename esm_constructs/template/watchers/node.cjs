// Runs first in a CDK app's Node, and lists what it reads. Its marks are those of sitecustomize.py.
const children = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const list = fs.openSync(process.env.ESM_READS, "a");
const told = new Set();

function watch(owner, name, lineFor) {
  const real = owner[name];
  owner[name] = function (...given) {
    const line = lineFor(given[0]);
    // Written at once, because jsii's Node may be killed rather than end.
    if (line && !told.has(line)) fs.writeSync(list, `${line}\n`);
    told.add(line);
    return real.apply(this, given);
  };
}

for (const name of ["createReadStream", "openSync", "readFile", "readFileSync", "readdirSync"]) {
  watch(fs, name, (file) => typeof file === "string" && path.resolve(file));
}
for (const name of ["existsSync", "statSync"]) {
  watch(fs, name, (file) => typeof file === "string" && `!${path.resolve(file)}`);
}
for (const name of ["execFileSync", "execSync", "spawnSync"]) watch(children, name, () => "?");
