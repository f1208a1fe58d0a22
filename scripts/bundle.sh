#!/usr/bin/env bash
# Packs build/gramscope-bundle.tar.gz for a GPU node without network or root. The node provides the
# C library and CUDA; every other library travels in lib/.
source "$(dirname "$0")/env.sh"
archive=${1:-build/gramscope-bundle.tar.gz}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/gramscope-bundle
mkdir -p "$root"/{bin,lib}

cp build/bin/gramscope{,_tests,_bench} "$root/bin/"
cp scripts/gpu-check bench/gpu_{peers,table}.py LICENSE "$root/"
binaries=(build/bin/gramscope{,_tests,_bench})
if [[ -e build/lib/libgramscope_cuda.so ]]; then
  cp build/lib/libgramscope_cuda.so "$root/lib/"
  cp build/bin/gramscope_candidates "$root/bin/"
else
  echo "bundle.sh: this build has no CUDA module, so the bundle is for the CPU only" >&2
fi

# The module goes with the node's own MPI, which must be of the same family.
[[ ! -e build/lib/libgramscope_mpi.so ]] || cp build/lib/libgramscope_mpi.so "$root/lib/"

from_the_node='^(libc|libm|libdl|librt|libpthread|ld-linux[^.]*)\.so'
ldd "${binaries[@]}" | awk '$2 == "=>" {print $1, $3}' | sort -u | while read -r name path; do
  # python/backend/openblas.py says why.
  [[ ! -e build/openblas/lib/$name ]] || path=build/openblas/lib/$name
  [[ $name =~ $from_the_node ]] || cp -L "$path" "$root/lib/$name"
done
chmod -R u+w "$root"
strip --strip-unneeded "$root"/bin/* "$root"/lib/libgramscope*
for file in "$root"/bin/* "$root"/lib/*; do patchelf --set-rpath '$ORIGIN/../lib' "$file"; done
if [[ -e $root/lib/libgramscope_cuda.so ]]; then
  for file in lib/libgramscope_cuda.so bin/gramscope_candidates; do
    patchelf --set-rpath '$ORIGIN/../lib:/usr/local/cuda/lib64' "$root/$file"
  done
fi

tar -C "$work" -czf "$archive" gramscope-bundle
size=$(stat -c %s "$archive")
echo "$archive: $((size >> 20)) MiB. Unpack it on the node, and run gramscope-bundle/gpu-check."
((size < 50 << 20)) || { echo "bundle.sh: that is over the limit of 50 MiB" >&2; exit 1; }
