# Two images: `rsu`, without PyTorch, and `learn`, for vehicles and the reputation service.
# Dependencies come before the source, so a change of code rebuilds only the last layers.

FROM python:3.11-slim-bookworm AS base
# Numba keys its cache by CPU. On another CPU than the build's it compiles again, so its user owns the folder.
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    NUMBA_CACHE_DIR=/home/wayside/numba
WORKDIR /src
COPY pyproject.toml constraints.txt deploy/requirements.py ./
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home wayside \
    && install -d -o wayside -g wayside /member /member/state \
    && python requirements.py > base.txt \
    && pip install --no-compile -c constraints.txt -r base.txt

FROM base AS rsu
COPY . .
RUN pip install --no-deps .
RUN python deploy/warm_up.py && chown -R wayside: /home/wayside
USER 10001
ENTRYPOINT ["wayside"]

FROM base AS learn
# Empty takes pip's own index, whose PyTorch is the CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-compile --no-deps -c constraints.txt ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch \
    && python requirements.py learn > learn.txt \
    && pip install --no-compile -c constraints.txt -r learn.txt
# The lines of a requirements file, for a user's own task. Its code is mounted, not built in.
ARG TASK_REQUIREMENTS=
RUN [ -z "$TASK_REQUIREMENTS" ] || { printf '%s\n' "$TASK_REQUIREMENTS" > task.txt \
    && pip install --no-compile -c constraints.txt -r task.txt; }
COPY . .
RUN pip install --no-deps .
RUN python deploy/warm_up.py learn && chown -R wayside: /home/wayside
USER 10001
ENTRYPOINT ["wayside"]
